// The operators that read elements at indices.
#include "onnx/operators/indexing.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// The first `count` axes of `x` become those of the offsets.
Id pick_slices(Builder& b, Id x, std::size_t count, Id offsets) {
  const Dims shape = b.shape(x);
  Dims rows{extent_of(shape, 0, count)};
  rows.insert(rows.end(), shape.begin() + static_cast<std::ptrdiff_t>(count), shape.end());
  return pick(b, b.reshape(x, rows), 0, offsets);
}

Outputs lower_gather(Builder& b, const Call& call) {
  const Id x = call.input(0);
  return {pick(b, x, axis_of(call.integer("axis", 0), b.rank(x)), call.input(1))};
}

Outputs lower_gather_elements(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const std::size_t axis = axis_of(call.integer("axis", 0), b.rank(x));
  const Id offsets = element_offsets(b, b.shape(x), axis, call.input(1));
  return {pick_slices(b, x, b.rank(offsets), offsets)};
}

Outputs lower_gather_nd(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Id indices = call.input(1);
  const Dims shape = b.shape(x);
  const Dims arrangement = b.shape(indices);
  const std::int64_t batch_axes = call.integer("batch_dims", 0);
  const std::int64_t depth = arrangement.empty() ? 0 : guard_value(arrangement.back());
  if (depth < 1 || batch_axes < 0 || batch_axes >= std::ssize(arrangement) ||
      batch_axes + depth > std::ssize(shape) ||
      !guard_equal(Dims(shape.begin(), shape.begin() + batch_axes),
                   Dims(arrangement.begin(), arrangement.begin() + batch_axes))) {
    fail("indices of {} do not suit {} with batch_dims={}", format_dims(arrangement),
         format_dims(shape), batch_axes);
  }
  if (batch_axes + depth == 1)
    return {pick(b, x, 0, b.reshape(indices, {arrangement.begin(), arrangement.end() - 1}))};
  return {pick_slices(b, x, static_cast<std::size_t>(batch_axes + depth),
                      slice_offsets(b, shape, indices, static_cast<std::size_t>(batch_axes)))};
}

Outputs lower_reverse_sequence(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Dims shape = b.shape(x);
  const auto time = static_cast<std::size_t>(call.integer("time_axis", 0));
  const auto batch = static_cast<std::size_t>(call.integer("batch_axis", 1));
  if (time == batch) fail("its time_axis and its batch_axis must differ");
  if (shape.size() < 2 || !guard_equal(b.shape(call.input(1)), Dims{shape[batch]})) {
    fail("lengths of {} do not suit {}", format_dims(b.shape(call.input(1))), format_dims(shape));
  }
  std::vector coordinates{counting(b, shape[0], 0, 2), counting(b, shape[1], 1, 2)};
  const Id lengths =
      b.reshape(checked_below(b, with_integers(b, call.input(1), "lengths"), shape[time] + 1),
                b.shape(coordinates[batch]));
  const Id step = coordinates[time];
  const Id mirrored = b.map("subtract", {lengths, b.map("add", {step, whole_number(b, 1)})});
  coordinates[time] = b.map(
      "choose", {b.map("less", {step, lengths}, DType::boolean), mirrored, step}, DType::int32);
  return {pick_slices(b, x, 2, offsets_of(b, shape, coordinates))};
}

}  // namespace

Family gathering_operators() {
  return {
      {"Gather", lower_gather, "axis"},
      {"GatherElements", lower_gather_elements, "axis"},
      {"GatherND", lower_gather_nd, "batch_dims"},
      {"ReverseSequence", lower_reverse_sequence, "batch_axis=0|1 time_axis=0|1"},
  };
}

}  // namespace sporkle::model
