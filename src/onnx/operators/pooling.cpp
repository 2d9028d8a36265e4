#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/view.hpp"
#include "onnx/operators/depth.hpp"
#include "onnx/operators/indexing.hpp"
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

// The kernel has no float64, so this lists each window's taps along one axis, and reduces those.
Id pool_doubles(Builder& b, Id x, Kind kind, std::size_t axis, const Window& window) {
  const auto source_of = [kernel = window.kernel, stride = window.stride,
                          dilation = window.dilation](const Shape& sizes, std::int64_t result) {
    const std::int64_t source =
        (result / kernel * stride) + (result % kernel * dilation) - sizes[0];
    return source >= 0 && source < sizes[1] ? source : -1;
  };
  const bool takes_largest = kind == Kind::largest;
  const auto combined = [&](Id values, const Dim& before) {
    Dims shape = b.shape(values);
    const Id fill = b.number(takes_largest ? -HUGE_VAL : 0, DType::float64);
    const Id taps = rearranged(b, values, {axis}, fill, window.output * window.kernel,
                               {before, shape[axis]}, source_of);
    shape[axis] = window.output;
    const Dims apart{extent_of(shape, 0, axis + 1), window.kernel,
                     extent_of(shape, axis + 1, shape.size())};
    const auto how = takes_largest ? Reduce::Combining::largest : Reduce::Combining::sum;
    return b.reshape(b.reduce(b.reshape(taps, apart), {{1}, how}), shape);
  };
  if (takes_largest) return combined(x, window.pad_before);
  const bool counts_padding = kind == Kind::mean_with_padding;
  Dims counted(b.rank(x), 1);
  counted[axis] = window.input + (counts_padding ? window.pad_before + window.pad_after : 0);
  const Id ones = b.expand(b.number(1, DType::float64), counted);
  const Id count = combined(ones, counts_padding ? 0 : window.pad_before);
  return b.map("divide", {combined(x, window.pad_before), b.map("maximum", {count, b.scalar(1)})});
}

// A window's largest element and its mean can both be taken one axis at a time.
Id pool_dimensions(Builder& b, Id input, Kind kind, std::span<const Window> windows) {
  if (b.dtype(input) == DType::float64) {
    for (std::size_t axis = 2; const Window& window : windows)
      input = pool_doubles(b, input, kind, axis++, window);
    return input;
  }
  if (!is_float(b.dtype(input))) fail("it takes reals; got {}", to_string(b.dtype(input)));
  if (windows.size() <= 2) {
    const auto [y, x] = plane_of(windows);
    return from_image(b, pool_image(b, as_image(b, input), {kind, y, x}), b.rank(input));
  }
  const Window& depth = windows.front();
  const Id planes = depth_as_batch(b, b.cast(input, DType::float32));
  const Id pooled = depth_from_batch(b, pool_dimensions(b, planes, kind, windows.subspan(1)),
                                     b.shape(input)[0], depth.input);
  if (depth.kernel == 1 && depth.stride == 1 && depth.output == depth.input) return pooled;
  Dims shape = b.shape(pooled);
  const Dim width = extent_of(shape, 3, shape.size());
  const Id image = b.reshape(pooled, {shape[0], shape[1], shape[2], width});
  shape[2] = depth.output;
  return b.reshape(pool_image(b, image, {kind, depth, {width, width}}), shape);
}

std::vector<Window> pooling_windows(const Builder& b, const Call& call) {
  constexpr std::int64_t kMostPadding = 4096;  // Every tap takes time, whatever it reads.
  const Shape kernel = call.attribute<Shape>("kernel_shape").value_or(Shape());
  std::vector<Window> windows =
      sliding_windows(call, b.shape(call.input(0)), kernel, /*may_overhang=*/true);
  for (const Window& window : windows) {
    if (guard_less(kMostPadding, window.pad_before) || guard_less(kMostPadding, window.pad_after))
      fail("its padding may be at most {}", kMostPadding);
  }
  return windows;
}

// The offset of each window's first largest element. From the last axis to the first, each keeps
// the first of equal ones.
Id places_of_largest(Builder& b, Id x, std::span<const Window> windows, bool is_column_major) {
  Dims shape = b.shape(x);
  Axes order = axes_from(0, shape.size());
  if (is_column_major) std::reverse(order.begin() + 2, order.end());
  Id places = b.transpose(b.reshape(b.iota(product_of(shape)), in_order(shape, order)), order);
  for (std::size_t axis = shape.size() - 1; axis >= 2; --axis) {
    const Window& window = windows[axis - 2];
    shape[axis] = window.output;
    const Outputs both =
        b.launch({.kernel = "pool_places",
                  .scalars = {extent_of(shape, axis + 1, shape.size()), window.input, window.output,
                              extent_of(shape, 0, axis), Dim(window.kernel), Dim(window.stride),
                              Dim(window.dilation), window.pad_before},
                  .trips = window.kernel},
                 {x, places}, {{shape, DType::float32}, {shape, DType::int32}});
    x = both[0];
    places = both[1];
  }
  return b.cast(places, DType::int64);
}

Outputs lower_max_pool(Builder& b, const Call& call) {
  const DType dtype = b.dtype(call.input(0));
  const bool is_real = is_float(dtype);
  if (!is_real && size_of(dtype) > 2)
    fail("it takes reals, or integers of up to 16 bits; got {}", to_string(dtype));
  const Id x = as_reals(b, call.input(0));
  const std::vector<Window> windows = pooling_windows(b, call);
  Outputs outputs{pool_dimensions(b, x, Kind::largest, windows)};
  if (!is_real) outputs[0] = b.cast(outputs[0], dtype);
  if (call.wants(1))
    outputs.push_back(places_of_largest(b, x, windows, call.integer("storage_order", 0) != 0));
  return outputs;
}

Outputs lower_average_pool(Builder& b, const Call& call) {
  const Kind kind =
      call.integer("count_include_pad", 0) != 0 ? Kind::mean_with_padding : Kind::mean;
  return {pool_dimensions(b, call.input(0), kind, pooling_windows(b, call))};
}

// `sum` adds the powers of each window.
Outputs lower_norm_pool(Builder& b, const Call& call, const std::function<Id(Id)>& sum) {
  const auto p = static_cast<float>(call.integer("p", 2));
  if (p < 1) fail("its p must be at least 1; got {}", p);
  const Id x = call.input(0);
  if (p == 2) return {b.map("sqrt", {sum(b.map("multiply", {x, x}))})};
  const Id powers = b.map("power", {b.map("abs", {x}), b.scalar(p)});
  return {b.map("power", {sum(powers), b.number(1.0 / p, b.dtype(powers))})};
}

// With all that a window overhangs as padding, every mean has the same divisor.
Outputs lower_lp_pool(Builder& b, const Call& call) {
  std::vector<Window> windows = pooling_windows(b, call);
  float taps = 1;
  for (Window& window : windows) {
    const Dim end = ((window.output - 1) * window.stride) + window.reach() - window.pad_before;
    window.pad_after = max(window.pad_after, end - window.input);
    taps *= static_cast<float>(window.kernel);
  }
  return lower_norm_pool(b, call, [&](Id powers) {
    return b.map("multiply",
                 {pool_dimensions(b, powers, Kind::mean_with_padding, windows), b.scalar(taps)});
  });
}

Outputs lower_global_lp_pool(Builder& b, const Call& call) {
  return lower_norm_pool(
      b, call, [&](Id powers) { return b.reduce(powers, {axes_from(2, b.rank(powers))}); });
}

}  // namespace

Family pooling_operators() {
  static const std::string common =
      "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape pads strides";
  static const std::string of_largest = common + " storage_order";
  static const std::string of_means = common + " count_include_pad";
  static const std::string of_norms = common + " p";
  return {
      {.type = "MaxPool", .lower = lower_max_pool, .attributes = of_largest, .outputs = 2},
      {"AveragePool", lower_average_pool, of_means},
      {"LpPool", lower_lp_pool, of_norms},
      {"GlobalLpPool", lower_global_lp_pool, "p"},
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
