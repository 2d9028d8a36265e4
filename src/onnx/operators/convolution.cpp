#include "onnx/operators/windows.hpp"

namespace sporkle::model {
namespace {

Outputs lower_conv(Builder& b, const Call& call) {
  const Id image = as_image(b, call.input(0));
  const auto [y, x] = sliding_windows(call, b.shape(call.input(0)), kernel_of(b, call));
  const Id result = b.convolve(image, as_image(b, call.input(1)), call.optional_input(2),
                               {.y = y, .x = x, .groups = call.integer("group", 1)});
  return {from_image(b, result, b.rank(call.input(0)))};
}

}  // namespace

Family convolution_operators() {
  return {
      {"Conv", lower_conv,
       "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides"}};
}

}  // namespace sporkle::model
