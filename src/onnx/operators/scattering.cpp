// The operators that write elements at indices. Updates are sorted by their targets, so that those
// of one target combine in a fixed order, or else the last of them wins, as in ONNX Runtime.
#include <algorithm>
#include <bit>
#include <numeric>

#include "core/elements.hpp"
#include "onnx/operators/indexing.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/sorting.hpp"
#include "onnx/operators/windows.hpp"

namespace sporkle::model {
namespace {

/// A way to combine the updates of one target.
struct Accumulation {
  std::string_view name;
  std::string_view function;
  Reduce::Combining combining;
};

constexpr Accumulation kAccumulations[] = {
    {.name = "add", .function = "add", .combining = Reduce::Combining::sum},
    {.name = "mean", .function = "add", .combining = Reduce::Combining::sum},
    {.name = "mul", .function = "multiply", .combining = Reduce::Combining::product},
    {.name = "max", .function = "maximum", .combining = Reduce::Combining::largest},
    {.name = "min", .function = "minimum", .combining = Reduce::Combining::least}};

// A pass of kernels/combine_runs.f90 combines 64 partial results.
std::int64_t combining_passes(std::int64_t count, std::int64_t /*unused*/,
                              std::int64_t /*unused*/) {
  const auto last = static_cast<std::uint64_t>(std::max<std::int64_t>(count, 2) - 1);
  return (static_cast<std::int64_t>(std::bit_width(last)) + 5) / 6;
}

// The updates are rows of float32, or of any dtype of 64 bits. The last of each target becomes what
// all of that target combine to.
Id combine_runs(Builder& b, const Sorted& targets, Id updates, Reduce::Combining combining) {
  const Dims shape = b.shape(updates);
  const DType dtype = b.dtype(updates);
  // The kernel orders signed integers.
  if (dtype == DType::uint64 && combining >= Reduce::Combining::largest) {
    const auto flipped = [&](Id id) { return b.map("bit_xor", {id, b.integer(INT64_MIN)}); };
    const Id shifted = flipped(b.cast(updates, DType::int64));
    return b.cast(flipped(combine_runs(b, targets, shifted, combining)), dtype);
  }
  std::vector<Id> both(2, b.integers({}, {0}));
  const std::size_t own = dtype == DType::float32 ? 0 : 1;
  both[own] = in_whole_words(b, updates);
  const Outputs combined =
      b.launch({.kernel = "combine_runs",
                .scalars = {shape[1], shape[0], Dim(static_cast<std::int64_t>(combining)),
                            Dim(static_cast<std::int64_t>(own)), Dim(is_float(dtype) ? 1 : 0)},
                .updates = 2,
                .passes = opaque("combining passes", {shape[0]}, combining_passes),
                .trips = 64},
               {targets.keys, targets.order, both[0], both[1]},
               {{b.shape(both[0]), b.dtype(both[0])}, {b.shape(both[1]), b.dtype(both[1])}});
  return b.bit_cast(combined[own], dtype);
}

// What each update's target becomes. It is right for the last update of each target.
Id accumulated(Builder& b, Id data, Id offsets, const Sorted& targets, Id updates,
               const Accumulation& how) {
  const DType dtype = b.dtype(data);
  const bool is_real = is_float(dtype);
  const DType widened = is_real ? DType::float32 : DType::int64;
  const DType wide = size_of(dtype) == sizeof(std::int64_t) ? dtype : widened;
  const Id old = b.cast(b.gather(data, 0, flattened(b, offsets)), wide);
  Id result =
      b.map(how.function, {old, combine_runs(b, targets, b.cast(updates, wide), how.combining)});
  if (how.name == "mean") {
    const Id one = b.integers({1}, {});
    const Id ones = b.expand(one, {b.shape(updates)[0], 1});
    const Id count =
        b.cast(b.map("add", {combine_runs(b, targets, ones, how.combining), one}), wide);
    if (!is_real) result = b.map("subtract", {result, b.map("modulo", {result, count})});
    result = b.map("divide", {result, count});
  }
  return is_real ? result : b.cast(result, dtype);
}

// Constant offsets need no sorting, and the result is a constant if the operands are.
Id scatter_by_table(Builder& b, Id data, const Constant& offsets, Id updates) {
  const auto rows = static_cast<std::int32_t>(b.shape(data)[0].hint());
  std::vector<std::int32_t> sources(static_cast<std::size_t>(rows));
  std::iota(sources.begin(), sources.end(), 0);
  for (std::int32_t index = 0; index < offsets.size(); ++index)
    sources[static_cast<std::size_t>(offsets.word(index))] = rows + index;
  return pick(b, b.concat({data, updates}, 0), 0,
              b.constant(Constant::named_by_contents(Array(ArrayView(sources, {rows})))));
}

// The offsets lie in the first `count` axes of the data, and have an update each. Only those along
// their last axis may be equal.
Id scatter_slices(Builder& b, Id x, std::size_t count, Id offsets, Id updates,
                  const std::string& reduction) {
  constexpr std::int64_t kMostTableRows = 1 << 20;
  if (b.dtype(updates) != b.dtype(x) && !(is_float(b.dtype(x)) && is_float(b.dtype(updates)))) {
    fail("its data and its updates must have one dtype; got {} and {}", to_string(b.dtype(x)),
         to_string(b.dtype(updates)));
  }
  if (product_of(b.shape(updates)) == 0) return x;
  const Dims shape = b.shape(x);
  const Dims arrangement = b.shape(offsets);
  const Dim rows = extent_of(shape, 0, count);
  const Dim width = extent_of(shape, count, shape.size());
  const Id data = b.reshape(x, {rows, width});
  updates = b.reshape(updates, {product_of(arrangement), width});
  const auto* const how = std::ranges::find(kAccumulations, reduction, &Accumulation::name);
  const bool replaces = how == std::end(kAccumulations);
  if (replaces && is_constant(b, offsets) && rows.is_constant() && rows.hint() <= kMostTableRows)
    return b.reshape(scatter_by_table(b, data, b.known(offsets), updates), shape);

  const Dims lines{extent_of(arrangement, 0, arrangement.size() - 1), arrangement.back(), 1};
  const Sorted targets = sort_rows(b, b.reshape(offsets, lines), lines[1], Direction::ascending);
  if (!replaces) updates = accumulated(b, data, offsets, targets, updates, *how);
  return b.reshape(replace_rows(b, data, targets, updates), shape);
}

Outputs lower_scatter_elements(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const std::size_t axis = axis_of(call.integer("axis", 0), b.rank(x));
  const Id offsets = element_offsets(b, b.shape(x), axis, call.input(1));
  with_shape(b, call.input(2), "updates", b.shape(call.input(1)));
  const auto by_lines = [&](Id id) { return move_axis(b, id, axis, b.rank(offsets) - 1); };
  return {scatter_slices(b, x, b.rank(offsets), by_lines(offsets), by_lines(call.input(2)),
                         call.text("reduction", "none"))};
}

Outputs lower_scatter_nd(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Dims shape = b.shape(x);
  Dims wanted = b.shape(call.input(1));
  const std::int64_t depth = wanted.empty() ? -1 : guard_value(wanted.back());
  if (depth < 0 || depth > std::ssize(shape))
    fail("indices of {} do not suit {}", format_dims(wanted), format_dims(shape));
  wanted.pop_back();
  wanted.insert(wanted.end(), shape.begin() + depth, shape.end());
  with_shape(b, call.input(2), "updates", wanted);
  return {scatter_slices(b, x, static_cast<std::size_t>(depth),
                         flattened(b, slice_offsets(b, shape, call.input(1))), call.input(2),
                         call.text("reduction", "none"))};
}

// Its targets differ, and so need no sorting.
Outputs lower_tensor_scatter(Builder& b, const Call& call) {
  const Id cache = call.input(0);
  const Id update = call.input(1);
  const Dims shape = b.shape(cache);
  const std::size_t axis = axis_of(call.integer("axis", -2), shape.size());
  if (axis == 0) fail("its axis cannot be the batch's");
  Dims wanted = shape;
  if (b.rank(update) == shape.size()) wanted[axis] = min(b.shape(update)[axis], shape[axis]);
  with_shape(b, update, "updates", wanted);
  const Id starts = call.optional_input(2).value_or(b.expand(b.integers({0}, {}), {shape[0]}));
  with_integers(b, with_shape(b, starts, "write_indices", {shape[0]}), "write_indices");
  if (product_of(wanted) == 0) return {cache};

  const Dims outer{shape[0], extent_of(shape, 1, axis), shape[axis]};
  const Dim steps = b.shape(update)[axis];
  Id places = b.map(
      "add", {b.reshape(starts, {shape[0], 1, 1}), b.cast(counting(b, steps), b.dtype(starts))});
  if (call.text("mode", "linear") == "circular")
    places = b.map("modulo", {places, b.integers({shape[axis]}, {})});
  const Id offsets = offsets_of(b, outer,
                                {counting(b, outer[0], 0, 3), counting(b, outer[1], 1, 3),
                                 checked_below(b, places, shape[axis])});
  const Dim count = product_of(b.shape(offsets));
  const Dim width = extent_of(shape, axis + 1, shape.size());
  return {b.reshape(replace_rows(b, b.reshape(cache, {product_of(outer), width}),
                                 {.keys = offsets, .order = counting(b, count)},
                                 b.reshape(update, {count, width})),
                    shape)};
}

Outputs lower_max_unpool(Builder& b, const Call& call) {
  const Id x = call.input(0);
  Dims shape = b.shape(x);
  with_integers(b, with_shape(b, call.input(1), "indices", shape), "indices");
  const Shape kernel = call.attribute<Shape>("kernel_shape").value_or(Shape());
  for (std::size_t axis = 2; const Window& window : stated_windows(call, shape, kernel)) {
    shape[axis++] =
        ((window.input - 1) * window.stride) + window.kernel - window.pad_before - window.pad_after;
  }
  shape = call.sizes("output_shape", 2).value_or(shape);
  require_list("output_shape", shape, b.rank(x), 0);
  const Id zeros = b.expand(b.cast(b.scalar(0), b.dtype(x)), shape);
  const Id offsets = checked_below(b, flattened(b, call.input(1)), product_of(shape));
  return {scatter_slices(b, zeros, shape.size(), offsets, x, "none")};
}

}  // namespace

Family scattering_operators() {
  return {
      {"Scatter", lower_scatter_elements, "axis"},
      {"ScatterElements", lower_scatter_elements, "axis reduction=none|add|mul|max|min|mean"},
      {"ScatterND", lower_scatter_nd, "reduction=none|add|mul|max|min|mean"},
      {"TensorScatter", lower_tensor_scatter, "axis mode=linear|circular"},
      {"MaxUnpool", lower_max_unpool, "kernel_shape pads strides"},
  };
}

}  // namespace sporkle::model
