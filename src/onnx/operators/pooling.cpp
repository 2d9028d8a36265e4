#include <algorithm>

#include "core/shape.hpp"
#include "onnx/operators/windows.hpp"

namespace sporkle::model {
namespace {

using Kind = Pool::Kind;

Id pool_whole(Builder& b, Id x, Kind kind) {
  const Axes axes = axes_from(2, b.rank(x));
  return kind == Kind::largest ? b.reduce(x, {axes, Reduce::Combining::largest}) : b.mean(x, axes);
}

Id pool_image(Builder& b, Id image, const Pool& pooling) {
  const auto& [kind, y, x] = pooling;
  const auto is_whole = [](const Window& window) {
    return window.kernel == window.input && window.output == 1 && window.dilation == 1 &&
           window.pad_before == 0;
  };
  if (is_whole(y) && is_whole(x)) return pool_whole(b, image, kind);
  constexpr std::int64_t kMostTaps = 25;  // Beyond them, an axis at a time is quicker.
  const DType dtype = b.dtype(image);
  if (y.kernel * x.kernel <= kMostTaps || y.kernel == 1 || x.kernel == 1)
    return b.pool(image, pooling, dtype);
  const Id rows = b.pool(image, {kind, {y.input, y.input}, x}, DType::float32);
  return b.pool(rows, {kind, y, {x.output, x.output}}, dtype);
}

Outputs lower_pool(Builder& b, const Call& call, Kind kind) {
  const Id image = as_image(b, call.input(0));
  const Shape kernel = call.attribute<Shape>("kernel_shape").value_or(Shape());
  const auto [y, x] = sliding_windows(call, b.shape(call.input(0)), kernel, /*may_overhang=*/true);
  constexpr std::int64_t kMostPadding = 4096;  // Every tap takes time, whatever it reads.
  const auto is_long = [&](const Dim& pad) { return guard_less(kMostPadding, pad); };
  if (std::ranges::any_of(Dims{y.pad_before, y.pad_after, x.pad_before, x.pad_after}, is_long))
    fail("its padding may be at most {}", kMostPadding);
  return {from_image(b, pool_image(b, image, {kind, y, x}), b.rank(call.input(0)))};
}

}  // namespace

Family pooling_operators() {
  return {
      {"MaxPool", [](Builder& b, const Call& call) { return lower_pool(b, call, Kind::largest); },
       "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape pads strides "
       "storage_order"},
      {"AveragePool",
       [](Builder& b, const Call& call) {
         const bool counts_padding = call.integer("count_include_pad", 0) != 0;
         return lower_pool(b, call, counts_padding ? Kind::mean_with_padding : Kind::mean);
       },
       "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape pads strides "
       "count_include_pad"},
      {"GlobalMaxPool",
       [](Builder& b, const Call& call) {
         return Outputs{pool_whole(b, call.input(0), Kind::largest)};
       }},
      {"GlobalAveragePool",
       [](Builder& b, const Call& call) {
         return Outputs{pool_whole(b, call.input(0), Kind::mean)};
       }},
  };
}

}  // namespace sporkle::model
