// The operators that pick and rearrange elements.
#include <algorithm>
#include <numeric>

#include "core/elements.hpp"
#include "onnx/operators/operator.hpp"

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

// The axes of an operator that may list them, or else means the first `count`.
Axes listed_axes(const Call& call, std::size_t input, std::size_t count, std::size_t rank) {
  Shape first(count);
  std::iota(first.begin(), first.end(), 0);
  return axes_of(call.integers("axes", input).value_or(first), rank);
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

Dim index_in(const Dim& index, const Dim& length) {
  const bool is_from_end = guard_less(index, 0);
  if (is_from_end ? guard_less(index + length, 0) : !guard_less(index, length))
    fail("an axis of {} has no index {}", length.hint(), index.hint());
  return is_from_end ? index + length : index;
}

// The axis becomes those of the indices. Known ones are checked now, and need no gather on a
// device.
Id pick(Builder& b, Id x, std::size_t axis, Id indices) {
  if (is_float(b.dtype(indices))) fail("its indices must be integers; got reals");
  if (!b.is_known(indices)) return b.gather(x, axis, indices);
  Dims shape = b.shape(x);
  Dims places;
  for (const Element& index : b.elements(indices))
    places.push_back(index_in(index.word, shape[axis]));
  if (places.size() > 1 && !b.is_known(x) && !is_storage(b.dtype(x)))
    return b.gather(x, axis, indices);
  const auto source_of = [](const Shape& sources, std::int64_t result) {
    return sources[static_cast<std::size_t>(result)];
  };
  const Id picked = places.size() == 1
                        ? b.slice(x, axis, places[0], 1)
                        : b.rearrange(x, {axis}, std::ssize(places), places, source_of);
  const Dims arrangement = b.shape(indices);
  shape.insert(shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis)), arrangement.begin(),
               arrangement.end());
  return b.reshape(picked, shape);
}

Outputs lower_gather(Builder& b, const Call& call) {
  const Id x = call.input(0);
  return {pick(b, x, axis_of(call.integer("axis", 0), b.rank(x)), call.input(1))};
}

// Each coordinate picks its offset from a table, which checks it and counts it from the end.
Outputs lower_gather_nd(Builder& b, const Call& call) {
  Dims shape = b.shape(call.input(0));
  const Id indices = call.input(1);
  Dims arrangement = b.shape(indices);
  const std::int64_t depth = arrangement.empty() ? 0 : guard_value(arrangement.back());
  if (depth < 1 || depth > std::ssize(shape))
    fail("indices of {} do not suit {}", format_dims(arrangement), format_dims(shape));
  arrangement.pop_back();
  const auto multiples = [](const Shape& sizes) {
    std::vector<Array> parts;
    parts.emplace_back(Shape{sizes[0]}, DType::int32);
    for (std::int64_t index = 0; index < sizes[0]; ++index)
      store_word(parts[0], index, index * sizes[1]);
    return parts;
  };
  std::optional<Id> flat;
  Dim stride = 1;
  for (std::int64_t axis = depth - 1; axis >= 0; --axis) {
    const Dim length = shape[static_cast<std::size_t>(axis)];
    Id offsets = b.reshape(b.slice(indices, arrangement.size(), axis, 1), arrangement);
    if (depth > 1)
      offsets = pick(b, b.tabulate({{{length}, DType::int32}}, {length, stride}, multiples)[0], 0,
                     offsets);
    flat = flat ? b.map("add", {*flat, offsets}) : offsets;
    stride = stride * length;
  }
  shape.erase(shape.begin() + 1, shape.begin() + depth);
  shape.front() = stride;
  return {pick(b, b.reshape(call.input(0), shape), 0, flat.value_or(indices))};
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
    const Dim length = b.shape(x)[axis];
    if (repeats[axis] == 1) continue;
    x = b.rearrange(x, {axis}, length * repeats[axis], {length},
                    [](const Shape& sizes, std::int64_t result) { return result % sizes[0]; });
  }
  return {x};
}

// Where a place outside an axis takes its value from.
std::int64_t padding_source(const std::string& mode, std::int64_t place, std::int64_t length) {
  if (place >= 0 && place < length) return place;
  if (mode == "constant") return -1;
  if (mode == "edge" || length == 1) return std::clamp<std::int64_t>(place, 0, length - 1);
  const std::int64_t period = mode == "wrap" ? length : 2 * (length - 1);
  const std::int64_t phase = ((place % period) + period) % period;
  return phase < length ? phase : period - phase;
}

// A negative pad crops. As in PyTorch, a wrap goes round what is kept, and a reflection or an edge
// may come from what is not. ONNX Runtime agrees wherever it gives a result.
Id pad_axis(Builder& b, Id x, Resample how, const std::string& mode, Dim before, const Dim& after) {
  Dim length = b.shape(x)[how.axis];
  const Dim total = before + length + after;
  if (guard_less(total, 0)) {
    fail("the pads {} and {} remove more than an axis of {}", before.hint(), after.hint(),
         length.hint());
  }
  if (before.most() <= 0 && after.most() <= 0) return b.slice(x, how.axis, 0 - before, total);
  const Dim first = max(0 - before, 0);
  const Dim kept = length - first + min(after, 0);
  const bool keeps_some = guard_less(0, kept);
  if (!keeps_some && guard_less(0, total)) {
    if (mode == "wrap") fail("its pads leave nothing to wrap");
    if (mode != "constant" && length == 0) fail("an empty axis can only be padded with a constant");
  }
  if (mode != "reflect" && keeps_some) {
    x = b.slice(x, how.axis, first, kept);
    before = before + first;
    length = kept;
    if (mode == "constant" && real_of(how.fill.word.hint(), how.fill.dtype) == 0)
      how.zeros = {before, total - kept - before};
  }
  return b.rearrange(x, how, total, {before, length},
                     [mode](const Shape& sizes, std::int64_t result) {
                       return padding_source(mode, result - sizes[0], sizes[1]);
                     });
}

Outputs lower_pad(Builder& b, const Call& call) {
  Id x = call.input(0);
  const Axes axes = listed_axes(call, 3, b.rank(x), b.rank(x));
  const Dims pads = call.required_sizes("pads", 1);
  require_list("pads", pads, 2 * axes.size(), -INT32_MAX);
  const std::string mode = call.text("mode", "constant");
  const std::optional<Id> value = call.optional_input(2);
  const Constant given = b.known(value ? b.reshape(*value, {}) : b.scalar(call.real("value", 0)));
  const Element fill{given.word(0), given.dtype()};
  for (std::size_t index = 0; index < axes.size(); ++index)
    x = pad_axis(b, x, {axes[index], fill}, mode, pads[index], pads[axes.size() + index]);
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
      {"Gather", lower_gather, "axis"},
      {"GatherND", lower_gather_nd, "batch_dims=0"},
      {"Expand", lower_expand},
      {"Tile", lower_tile},
      {"Pad", lower_pad, "mode=constant|reflect|edge|wrap pads value"},
      {"DepthToSpace", lower_depth_to_space, "blocksize mode=DCR|CRD"},
      {"SpaceToDepth", lower_space_to_depth, "blocksize mode=DCR|CRD"},
  };
}

}  // namespace sporkle::model
