// Col2Im, which adds overlapping blocks into an image, one axis at a time.
#include <algorithm>

#include "core/math.hpp"
#include "onnx/operators/indexing.hpp"
#include "onnx/operators/windows.hpp"

namespace sporkle::model {
namespace {

// The axis 1 has [taps, blocks], and becomes the window's input.
Id overlap_and_add(Builder& b, Id x, const Window& window) {
  const auto filler_for = [kernel = window.kernel, stride = window.stride,
                           dilation = window.dilation](const Shape& sizes) {
    return [=, blocks = sizes[0], before = sizes[1]](std::int64_t pixel,
                                                     std::span<Builder::Tap> terms) {
      std::int64_t block = (pixel + before) / stride;
      for (Builder::Tap& term : terms) {
        const std::int64_t distance = pixel + before - (block * stride);
        const std::int64_t tap = distance / dilation;
        const bool covers =
            block >= 0 && block < blocks && distance % dilation == 0 && tap < kernel;
        term = covers ? Builder::Tap((tap * blocks) + block, 1) : Builder::Tap();
        --block;
      }
    };
  };
  return b.resample(x, {1}, window.input, ceil_div(window.reach(), window.stride),
                    {window.output, window.pad_before}, filler_for);
}

Outputs lower_col2im(Builder& b, const Call& call) {
  const Id input = call.input(0);
  const Dims given = b.shape(input);
  const Dims image = call.required_sizes("image_shape", 1);
  require_list("image_shape", image, image.size(), 1);
  const Shape block = guard_values(call.required_sizes("block_shape", 2));
  Dims shape{1, 1};
  shape.insert(shape.end(), image.begin(), image.end());
  const std::vector<Window> windows = sliding_windows(call, shape, block);
  Dims blocks;
  for (const Window& window : windows) blocks.push_back(window.output);
  const Dims taps = dims_of(block);
  require_within_limits(taps);
  if (given.size() != 3 || !guard_equal(given[2], product_of(blocks)) ||
      given[1].hint() % product_of(taps).hint() != 0) {
    fail("{} is not {} blocks of {}", format_dims(given), format_dims(blocks), format_dims(taps));
  }
  shape[0] = given[0];
  shape[1] = given[1] / product_of(taps);
  Id x = as_reals(b, input);
  for (std::size_t axis = 0; axis < windows.size(); ++axis) {
    const Dim planes = shape[0] * shape[1];
    const Dim between = extent_of(taps, axis + 1, taps.size()) * extent_of(image, 0, axis);
    const Dim inner = extent_of(blocks, axis + 1, blocks.size());
    x = move_axis(b, b.reshape(x, {planes, taps[axis], between, blocks[axis], inner}), 1, 2);
    x = overlap_and_add(b, b.reshape(x, {planes * between, taps[axis] * blocks[axis], inner}),
                        windows[axis]);
  }
  return {b.reshape(x, shape)};
}

}  // namespace

Family col2im_operators() {
  return {{"Col2Im", lower_col2im, "dilations pads strides"}};
}

}  // namespace sporkle::model
