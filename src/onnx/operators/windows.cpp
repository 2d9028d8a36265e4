#include "onnx/operators/windows.hpp"

#include <algorithm>

#include "core/shape.hpp"

namespace sporkle::model {

std::size_t dimensions_of(const Dims& shape) {
  if (shape.size() < 3)
    fail("it needs a batch, channels and at least one more axis; got {}", format_dims(shape));
  return shape.size() - 2;
}

std::array<Window, 2> plane_of(std::span<const Window> windows) {
  return {windows.size() > 1 ? windows.end()[-2] : Window(), windows.back()};
}

Id as_image(Builder& b, Id x) {
  Dims shape = b.shape(x);
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  return b.reshape(x, shape);
}

Id from_image(Builder& b, Id image, std::size_t rank) {
  Dims shape = b.shape(image);
  if (rank == 3) shape.erase(shape.begin() + 2);
  return b.reshape(image, shape);
}

Shape kernel_of(const Builder& b, const Call& call) {
  const Shape weights = guard_values(b.shape(call.input(1)));
  if (weights.size() != dimensions_of(b.shape(call.input(0))) + 2) {
    fail("the input {} and the weights {} must have as many axes",
         format_dims(b.shape(call.input(0))), format_shape(weights));
  }
  return {weights.begin() + 2, weights.end()};
}

Shape per_axis(const Call& call, std::string_view name, std::size_t dimensions,
               std::int64_t otherwise) {
  Shape values = call.attribute<Shape>(name).value_or(Shape(dimensions, otherwise));
  require_list(name, dims_of(values), dimensions, otherwise);
  return values;
}

std::vector<Window> stated_windows(const Call& call, const Dims& shape, const Shape& kernel) {
  const std::size_t dimensions = dimensions_of(shape);
  require_list("kernel", dims_of(kernel), dimensions, 1);
  if (const auto stated = call.attribute<Shape>("kernel_shape"); stated && *stated != kernel)
    fail("its kernel_shape is {}, and its weights' {}", format_shape(*stated),
         format_shape(kernel));
  const Shape strides = per_axis(call, "strides", dimensions, 1);
  const Shape dilations = per_axis(call, "dilations", dimensions, 1);
  Shape pads = call.attribute<Shape>("pads").value_or(Shape(2 * dimensions));
  require_list("pads", dims_of(pads), 2 * dimensions, 0);
  if (call.text("auto_pad", "NOTSET") != "NOTSET") std::ranges::fill(pads, 0);

  std::vector<Window> windows;
  windows.reserve(dimensions);
  for (std::size_t axis = 0; axis < dimensions; ++axis) {
    windows.push_back({.input = shape[axis + 2],
                       .output = 0,
                       .kernel = kernel[axis],
                       .stride = strides[axis],
                       .dilation = dilations[axis],
                       .pad_before = pads[axis],
                       .pad_after = pads[dimensions + axis]});
  }
  return windows;
}

void share_padding(Window& window, const Dim& needed, const std::string& auto_pad) {
  const Dim total = max(needed, 0);
  window.pad_before = auto_pad == "SAME_UPPER" ? total / 2 : total - (total / 2);
  window.pad_after = total - window.pad_before;
}

std::vector<Window> sliding_windows(const Call& call, const Dims& shape, const Shape& kernel,
                                    bool may_overhang) {
  const std::string auto_pad = call.text("auto_pad", "NOTSET");
  const bool rounds_up = call.integer("ceil_mode", 0) != 0;
  std::vector<Window> windows = stated_windows(call, shape, kernel);
  for (Window& window : windows) {
    if (auto_pad.starts_with("SAME")) {
      const Dim last = (divide_up(window.input, window.stride) - 1) * window.stride;
      share_padding(window, last + window.reach() - window.input, auto_pad);
    }
    const Dim overhang = window.reach() - (window.pad_before + window.input + window.pad_after);
    const bool overhangs = may_overhang && guard_within(overhang, 1, window.stride - 1);
    if (overhangs && !rounds_up && call.opset < 19) window.pad_after = window.pad_after + overhang;
    const Dim padded = window.pad_before + window.input + window.pad_after;
    const Dim room = padded + (rounds_up || overhangs ? window.stride - 1 : 0);
    if (window.input == 0 || !guard_within(room, window.reach(), INT32_MAX)) {
      fail("a window of {} does not suit an input of {}, padded to {}", window.reach(),
           window.input.hint(), padded.hint());
    }
    window.output = ((room - window.reach()) / window.stride) + 1;
    // Rounding up makes no window that starts in the trailing padding.
    if (rounds_up) {
      const Dim starts = divide_up(window.pad_before + window.input, window.stride);
      window.output = max(min(window.output, starts), window.output - 1);
    }
  }
  return windows;
}

}  // namespace sporkle::model
