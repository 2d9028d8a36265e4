// The operators that pick and rearrange elements.
#include <algorithm>
#include <numeric>

#include "core/shape.hpp"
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
  const std::int64_t length = b.shape(x)[axis];
  const auto count = static_cast<std::int64_t>(call.output_count());
  Shape sizes = call.integers("split", 1).value_or(Shape());
  if (sizes.empty()) {
    const bool may_be_uneven = call.integer("num_outputs", 0) == count;
    sizes.assign(call.output_count(), ceil_div(length, count));
    if (may_be_uneven) sizes.back() = length - (sizes.front() * (count - 1));
  }
  require_list("sizes", sizes, call.output_count(), 0);
  if (std::reduce(sizes.begin(), sizes.end()) != length)
    fail("an axis of {} cannot be split into {}", length, format_shape(sizes));
  Outputs parts;
  for (std::int64_t start = 0; const std::int64_t size : sizes)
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
  const Shape starts = call.required_integers("starts", 1);
  const Shape ends = call.required_integers("ends", 2);
  const Axes axes = listed_axes(call, 3, starts.size(), b.rank(x));
  const Shape steps = call.integers("steps", 4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) > 0)
    fail("it needs as many starts, ends, axes and steps, and no step of zero");
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const std::int64_t length = b.shape(x)[axes[index]];
    if (length == 0) continue;
    const std::int64_t step = std::clamp<std::int64_t>(steps[index], -length, length);
    const std::int64_t last = step > 0 ? length : length - 1;
    const auto place = [&](std::int64_t given, std::int64_t least) {
      return std::clamp(given < 0 ? given + length : given, least, last);
    };
    const std::int64_t start = place(starts[index], 0);
    const std::int64_t end = place(ends[index], step > 0 ? 0 : -1);
    const std::int64_t span = std::max<std::int64_t>(step > 0 ? end - start : start - end, 0);
    x = b.slice(x, axes[index], start, ceil_div(span, std::abs(step)), step);
  }
  return {x};
}

std::int64_t index_in(std::int64_t index, std::int64_t length) {
  if (index < -length || index >= length) fail("an axis of {} has no index {}", length, index);
  return index < 0 ? index + length : index;
}

// The axis becomes those of `arrangement`, which has as many elements as there are indices.
Id pick(Builder& b, Id x, std::size_t axis, const Shape& indices, const Shape& arrangement) {
  Shape shape = b.shape(x);
  const Id picked = indices.size() == 1
                        ? b.slice(x, axis, indices[0], 1)
                        : b.gather(x, {axis}, std::ssize(indices), [&](std::int64_t result) {
                            return indices[static_cast<std::size_t>(result)];
                          });
  shape.insert(shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis)), arrangement.begin(),
               arrangement.end());
  return b.reshape(picked, shape);
}

Outputs lower_gather(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const std::size_t axis = axis_of(call.integer("axis", 0), b.rank(x));
  const std::int64_t length = b.shape(x)[axis];
  Shape indices = call.required_integers("indices", 1);
  for (std::int64_t& index : indices) index = index_in(index, length);
  return {pick(b, x, axis, indices, b.shape(call.input(1)))};
}

Outputs lower_gather_nd(Builder& b, const Call& call) {
  Shape shape = b.shape(call.input(0));
  Shape arrangement = b.shape(call.input(1));
  if (arrangement.empty() || arrangement.back() < 1 || arrangement.back() > std::ssize(shape))
    fail("indices of {} do not suit {}", format_shape(arrangement), format_shape(shape));
  const Shape indexed(shape.begin(), shape.begin() + arrangement.back());
  const Shape coordinates = call.required_integers("indices", 1);
  Shape indices(coordinates.size() / indexed.size());
  for (std::size_t next = 0; std::int64_t& index : indices) {
    for (const std::int64_t length : indexed)
      index = (index * length) + index_in(coordinates[next++], length);
  }
  shape.erase(shape.begin() + 1, shape.begin() + arrangement.back());
  shape.front() = element_count(indexed);
  arrangement.pop_back();
  return {pick(b, b.reshape(call.input(0), shape), 0, indices, arrangement)};
}

Outputs lower_expand(Builder& b, const Call& call) {
  const Id x = call.input(0);
  return {b.expand(x, broadcast_shapes(b.shape(x), call.required_integers("shape", 1)))};
}

Outputs lower_tile(Builder& b, const Call& call) {
  Id x = call.input(0);
  const Shape repeats = call.required_integers("repeats", 1);
  require_list("repeats", repeats, b.rank(x), 0);
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    const std::int64_t length = b.shape(x)[axis];
    if (repeats[axis] == 1) continue;
    x = b.gather(x, {axis}, length * repeats[axis],
                 [&](std::int64_t result) { return result % length; });
  }
  return {x};
}

// Where a place outside an axis takes its value from.
std::int64_t padding_source(const std::string& mode, std::int64_t place, std::int64_t length) {
  if (place >= 0 && place < length) return place;
  if (mode == "constant") return -1;
  if (length == 0) fail("an empty axis can only be padded with a constant");
  if (mode == "edge" || length == 1) return std::clamp<std::int64_t>(place, 0, length - 1);
  const std::int64_t period = mode == "wrap" ? length : 2 * (length - 1);
  const std::int64_t phase = ((place % period) + period) % period;
  return phase < length ? phase : period - phase;
}

// A negative pad crops. As in PyTorch, a wrap goes round what is kept, and a reflection or an edge
// may come from what is not. ONNX Runtime agrees wherever it gives a result.
Id pad_axis(Builder& b, Id x, Resample how, const std::string& mode, std::int64_t before,
            std::int64_t after) {
  std::int64_t length = b.shape(x)[how.axis];
  const std::int64_t total = before + length + after;
  if (total < 0) fail("the pads {} and {} remove more than an axis of {}", before, after, length);
  if (before <= 0 && after <= 0) return b.slice(x, how.axis, -before, total);
  const std::int64_t first = std::max<std::int64_t>(-before, 0);
  const std::int64_t kept = length - first + std::min<std::int64_t>(after, 0);
  if (mode == "wrap" && kept <= 0 && total > 0) fail("its pads leave nothing to wrap");
  if (mode != "reflect" && kept > 0) {
    x = b.slice(x, how.axis, first, kept);
    before += first;
    length = kept;
    if (mode == "constant" && how.fill == 0) how.zeros = {before, total - kept - before};
  }
  return b.gather(x, how, total, [&](std::int64_t result) {
    return padding_source(mode, result - before, length);
  });
}

Outputs lower_pad(Builder& b, const Call& call) {
  Id x = call.input(0);
  const Axes axes = listed_axes(call, 3, b.rank(x), b.rank(x));
  const Shape pads = call.required_integers("pads", 1);
  require_list("pads", pads, 2 * axes.size(), -INT32_MAX);
  const std::string mode = call.text("mode", "constant");
  const std::optional<Id> value = call.optional_input(2);
  const Number fill = value ? b.known(b.reshape(*value, {})).at(0) : call.real("value", 0);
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
      fail("it needs four axes and a positive block size; got {} and {}", format_shape(shape),
           size);
  }

  Shape shape;
  std::int64_t size;
  bool is_depth_first;
};

Outputs lower_depth_to_space(Builder& b, const Call& call) {
  const auto [shape, size, is_depth_first] = Blocks(b, call);
  const std::int64_t channels = shape[1] / (size * size);
  const Id split = b.reshape(
      call.input(0), is_depth_first ? Shape{shape[0], size, size, channels, shape[2], shape[3]}
                                    : Shape{shape[0], channels, size, size, shape[2], shape[3]});
  const Id moved =
      b.transpose(split, is_depth_first ? Axes{0, 3, 4, 1, 5, 2} : Axes{0, 1, 4, 2, 5, 3});
  return {b.reshape(moved, {shape[0], channels, shape[2] * size, shape[3] * size})};
}

Outputs lower_space_to_depth(Builder& b, const Call& call) {
  const auto [shape, size, is_depth_first] = Blocks(b, call);
  const std::int64_t height = shape[2] / size;
  const std::int64_t width = shape[3] / size;
  const Id split = b.reshape(call.input(0), {shape[0], shape[1], height, size, width, size});
  const Id moved =
      b.transpose(split, is_depth_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4});
  return {b.reshape(moved, {shape[0], shape[1] * size * size, height, width})};
}

}  // namespace

std::vector<Operator> movement_operators() {
  constexpr auto kFolded = Operator::Runs::anywhere;
  return {
      {"Transpose", lower_transpose, "perm", kFolded, Operator::kAny, Operator::Gives::moved_input},
      {"Concat", lower_concat, "axis", kFolded},
      {.type = "Split",
       .lower = lower_split,
       .attributes = "axis num_outputs split",
       .runs = kFolded,
       .first_constant = 1,
       .outputs = Operator::kAny},
      {"Slice", lower_slice, "starts ends axes", kFolded, 1},
      {"Gather", lower_gather, "axis", kFolded, 1},
      {"GatherND", lower_gather_nd, "batch_dims=0", kFolded, 1},
      {"Expand", lower_expand, "", kFolded, 1},
      {"Tile", lower_tile, "", kFolded, 1},
      {"Pad", lower_pad, "mode=constant|reflect|edge|wrap pads value", kFolded, 1},
      {"DepthToSpace", lower_depth_to_space, "blocksize mode=DCR|CRD", kFolded},
      {"SpaceToDepth", lower_space_to_depth, "blocksize mode=DCR|CRD", kFolded},
  };
}

}  // namespace sporkle::model
