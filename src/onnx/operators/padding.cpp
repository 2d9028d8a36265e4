// The operators that pad and crop.
#include <algorithm>

#include "onnx/operators/indexing.hpp"

namespace sporkle::model {
namespace {

/// What lies beyond the ends of an axis.
struct Padding {
  std::string mode;
  std::optional<Id> fill{};  ///< A scalar, in the mode "constant".
};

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
Id pad_axis(Builder& b, Id x, std::size_t axis, const Padding& padding, Dim before,
            const Dim& after) {
  const auto& [mode, fill] = padding;
  Resample how{axis};
  Dim length = b.shape(x)[axis];
  const Dim total = before + length + after;
  if (guard_less(total, 0)) {
    fail("the pads {} and {} remove more than an axis of {}", before.hint(), after.hint(),
         length.hint());
  }
  if (before.most() <= 0 && after.most() <= 0) return b.slice(x, axis, 0 - before, total);
  const Dim first = max(0 - before, 0);
  const Dim kept = length - first + min(after, 0);
  const bool keeps_some = guard_less(0, kept);
  if (!keeps_some && guard_less(0, total)) {
    if (mode == "wrap") fail("its pads leave nothing to wrap");
    if (mode != "constant" && length == 0) fail("an empty axis can only be padded with a constant");
  }
  if (mode != "reflect" && keeps_some) {
    x = b.slice(x, axis, first, kept);
    before = before + first;
    length = kept;
    if (fill && b.scalar_in(*fill) == 0.0F) how.zeros = {before, total - kept - before};
  }
  return rearranged(b, x, how, fill, total, {before, length},
                    [mode = padding.mode](const Shape& sizes, std::int64_t result) {
                      return padding_source(mode, result - sizes[0], sizes[1]);
                    });
}

Outputs lower_pad(Builder& b, const Call& call) {
  Id x = call.input(0);
  const Axes axes = listed_axes(call, 3, b.rank(x), b.rank(x));
  const Dims pads = call.required_sizes("pads", 1);
  require_list("pads", pads, 2 * axes.size(), -INT32_MAX);
  Padding padding{call.text("mode", "constant")};
  const std::optional<Id> value = call.optional_input(2);
  if (padding.mode == "constant") {
    const bool is_given = value && product_of(b.shape(*value)) != 0;
    padding.fill = is_given ? b.reshape(*value, {}) : b.scalar(call.real("value", 0));
  }
  for (std::size_t index = 0; index < axes.size(); ++index)
    x = pad_axis(b, x, axes[index], padding, pads[index], pads[axes.size() + index]);
  return {x};
}

Outputs lower_center_crop_pad(Builder& b, const Call& call) {
  Id x = call.input(0);
  const std::optional<Shape> listed = call.attribute<Shape>("axes");
  const Axes axes = listed ? axes_of(*listed, b.rank(x)) : axes_from(0, b.rank(x));
  const Dims extents = call.required_sizes("shape", 1);
  require_list("shape", extents, axes.size(), 0);
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const Dim added = extents[index] - b.shape(x)[axes[index]];
    const Dim before = guard_less(added, 0) ? 0 - ((0 - added) / 2) : added / 2;
    x = pad_axis(b, x, axes[index], {"constant", b.scalar(0)}, before, added - before);
  }
  return {x};
}

}  // namespace

Family padding_operators() {
  return {
      {"Pad", lower_pad, "mode=constant|reflect|edge|wrap pads value"},
      {"CenterCropPad", lower_center_crop_pad, "axes"},
  };
}

}  // namespace sporkle::model
