#include "onnx/operators/depth.hpp"
#include "onnx/operators/integer_layers.hpp"
#include "onnx/operators/windows.hpp"

namespace sporkle::model {
namespace {

Id slide(Builder& b, Id input, Id weights, std::optional<Id> bias, std::span<const Window> windows,
         std::int64_t groups) {
  if (windows.size() <= 2) {
    const auto [y, x] = plane_of(windows);
    const Id result = b.convolve(as_image(b, input), as_image(b, weights), bias,
                                 {.y = y, .x = x, .groups = groups});
    return from_image(b, result, b.rank(input));
  }
  if (groups < 1 || !guard_equal(b.shape(weights)[1] * groups, b.shape(input)[1])) {
    fail("the weights {} with group={} do not suit the input {}", format_dims(b.shape(weights)),
         groups, format_dims(b.shape(input)));
  }
  const auto part = [&](Id planes, std::int64_t first, std::int64_t count) {
    return slide(b, planes, taps_as_channels(b, b.slice(weights, 2, first, count), 2),
                 first == 0 ? bias : std::nullopt, windows.subspan(1), groups);
  };
  return sum_over_depth(b, input, windows.front(), groups, part);
}

Outputs lower_conv(Builder& b, const Call& call) {
  if (const std::optional<Id> result = convolve_dequantised(b, call)) return {*result};
  const Id input = call.input(0);
  return {slide(b, input, call.input(1), call.optional_input(2),
                sliding_windows(call, b.shape(input), kernel_of(b, call)),
                call.integer("group", 1))};
}

}  // namespace

Family convolution_operators() {
  return {
      {"Conv", lower_conv,
       "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides"}};
}

}  // namespace sporkle::model
