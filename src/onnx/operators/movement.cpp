// The operators that rearrange elements in a fixed way.
#include <algorithm>
#include <numeric>

#include "onnx/operators/indexing.hpp"

namespace sporkle::model {
namespace {

Outputs lower_transpose(Builder& b, const Call& call) {
  const Id x = call.input(0);
  if (const auto order = call.attribute<Shape>("perm"))
    return {b.transpose(x, axes_of(*order, b.rank(x)))};
  const Axes axes = axes_from(0, b.rank(x));
  return {b.transpose(x, {axes.rbegin(), axes.rend()})};
}

Outputs lower_concat(Builder& b, const Call& call) {
  return {b.concat(call.inputs(), axis_of(call.integer("axis"), b.rank(call.input(0))))};
}

Outputs lower_split(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const std::size_t axis = axis_of(call.integer("axis", 0), b.rank(x));
  const Dim length = b.shape(x)[axis];
  const auto count = static_cast<std::int64_t>(call.output_count());
  Dims sizes = call.sizes("split", 1).value_or(Dims());
  if (sizes.empty()) {
    const bool may_be_uneven = call.integer("num_outputs", 0) == count;
    sizes.assign(call.output_count(), divide_up(length, count));
    if (may_be_uneven) sizes.back() = length - (sizes.front() * (count - 1));
  }
  require_list("sizes", sizes, call.output_count(), 0);
  if (!guard_equal(std::accumulate(sizes.begin(), sizes.end(), Dim()), length))
    fail("an axis of {} cannot be split into {}", length.hint(), format_dims(sizes));
  Outputs parts;
  for (Dim start; const Dim& size : sizes)
    parts.push_back(b.slice(x, axis, std::exchange(start, start + size), size));
  return parts;
}

Outputs lower_slice(Builder& b, const Call& call) {
  Id x = call.input(0);
  const Dims starts = call.required_sizes("starts", 1);
  const Dims ends = call.required_sizes("ends", 2);
  const Axes axes = listed_axes(call, 3, starts.size(), b.rank(x));
  const Shape steps = call.integers("steps", 4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) > 0)
    fail("it needs as many starts, ends, axes and steps, and no step of zero");
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const Dim length = b.shape(x)[axes[index]];
    if (length == 0) continue;
    const std::int64_t step = std::clamp<std::int64_t>(steps[index], -INT32_MAX, INT32_MAX);
    const Dim last = step > 0 ? length : length - 1;
    const auto place = [&](const Dim& given, std::int64_t least) {
      return min(max(guard_less(given, 0) ? max(given, INT32_MIN) + length : given, least), last);
    };
    const Dim start = place(starts[index], 0);
    const Dim end = place(ends[index], step > 0 ? 0 : -1);
    const Dim span = max(step > 0 ? end - start : start - end, 0);
    x = b.slice(x, axes[index], start, divide_up(span, std::abs(step)), step);
  }
  return {x};
}

Outputs lower_expand(Builder& b, const Call& call) {
  const Id x = call.input(0);
  return {b.expand(x, broadcast_shapes(b.shape(x), call.required_sizes("shape", 1)))};
}

Outputs lower_tile(Builder& b, const Call& call) {
  Id x = call.input(0);
  const Dims repeats = call.required_sizes("repeats", 1);
  require_list("repeats", repeats, b.rank(x), 0);
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    Dims shape = b.shape(x);
    const Dim outer = extent_of(shape, 0, axis);
    const Dim inner = extent_of(shape, axis, shape.size());
    shape[axis] = shape[axis] * repeats[axis];
    x = b.reshape(b.expand(b.reshape(x, {outer, 1, inner}), {outer, repeats[axis], inner}), shape);
  }
  return {x};
}

struct Blocks {
  Blocks(const Builder& b, const Call& call)
      : shape(b.shape(call.input(0))),
        size(call.integer("blocksize")),
        is_depth_first(call.text("mode", "DCR") == "DCR") {
    if (shape.size() != 4 || size < 1)
      fail("it needs four axes and a positive block size; got {} and {}", format_dims(shape), size);
  }

  Dims shape;
  std::int64_t size;
  bool is_depth_first;
};

Outputs lower_depth_to_space(Builder& b, const Call& call) {
  const auto [shape, size, is_depth_first] = Blocks(b, call);
  const Dim channels = shape[1] / (size * size);
  const Id split = b.reshape(
      call.input(0), is_depth_first ? Dims{shape[0], size, size, channels, shape[2], shape[3]}
                                    : Dims{shape[0], channels, size, size, shape[2], shape[3]});
  const Id moved =
      b.transpose(split, is_depth_first ? Axes{0, 3, 4, 1, 5, 2} : Axes{0, 1, 4, 2, 5, 3});
  return {b.reshape(moved, {shape[0], channels, shape[2] * size, shape[3] * size})};
}

Outputs lower_space_to_depth(Builder& b, const Call& call) {
  const auto [shape, size, is_depth_first] = Blocks(b, call);
  const Dim height = shape[2] / size;
  const Dim width = shape[3] / size;
  const Id split = b.reshape(call.input(0), {shape[0], shape[1], height, size, width, size});
  const Id moved =
      b.transpose(split, is_depth_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4});
  return {b.reshape(moved, {shape[0], shape[1] * size * size, height, width})};
}

}  // namespace

Family movement_operators() {
  return {
      {"Transpose", lower_transpose, "perm", Operator::Gives::moved_input},
      {"Concat", lower_concat, "axis"},
      {.type = "Split",
       .lower = lower_split,
       .attributes = "axis num_outputs split",
       .outputs = Operator::kAny},
      {"Slice", lower_slice, "starts ends axes"},
      {"Expand", lower_expand},
      {"Tile", lower_tile},
      {"DepthToSpace", lower_depth_to_space, "blocksize mode=DCR|CRD"},
      {"SpaceToDepth", lower_space_to_depth, "blocksize mode=DCR|CRD"},
  };
}

}  // namespace sporkle::model
