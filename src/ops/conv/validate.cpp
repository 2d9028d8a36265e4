#include "ops/conv/validate.hpp"

#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/math.hpp"

namespace sporkle::conv {

void validate_tensor(std::string_view operation, std::string_view name, const TensorType& tensor) {
  try {
    element_count(tensor.shape);
  } catch (const InputError&) {
    // This throws again, by name. Formatting that for every call would take longer than the check.
    element_count(tensor.shape, fmt::format("{}: the {}", operation, name));
  }
  if (std::ranges::any_of(tensor.shape, [](std::int64_t extent) { return extent > kMaxExtent; })) {
    fail("{}: no extent of the {} may exceed {}; got {}", operation, name, kMaxExtent,
         format_shape(tensor.shape));
  }
  if (job_dtype(tensor.dtype) != tensor.dtype) {
    fail("{}: a tensor must be float32, float16 or float64; got the {} as {}", operation, name,
         to_string(tensor.dtype));
  }
}

void validate_bias(std::string_view operation, const std::optional<TensorType>& bias,
                   std::int64_t filters) {
  if (!bias) return;
  validate_tensor(operation, "bias", *bias);
  if (bias->shape != Shape{filters}) {
    fail("{}: the bias must have one value per output channel, so the shape [{}]; got {}",
         operation, filters, format_shape(bias->shape));
  }
}

void validate_activation(std::string_view operation, const Activation& activation) {
  const std::string name = to_string(activation);
  if (activation.kind == Activation::Kind::leaky && !std::isfinite(activation.slope)) {
    fail("{}: the activation's slope must be finite; got {}", operation, name);
  }
}

void validate_dtypes(std::string_view operation, const Request& request) {
  for (const TensorType& other : {request.weights, request.bias.value_or(request.weights)}) {
    if ((other.dtype == DType::float64) != (request.input.dtype == DType::float64)) {
      fail("{}: if one tensor is float64, all must be; got {} and {}", operation,
           to_string(request.input.dtype), to_string(other.dtype));
    }
  }
}

namespace {

void validate_range(std::string_view name, const Shape& values, std::int64_t least) {
  const auto [smallest, largest] = std::ranges::minmax(values);
  if (smallest < least || largest > kMaxExtent) {
    fail("conv2d: the {} must be from {} to {}; got {}", name, least, kMaxExtent,
         fmt::join(values, ","));
  }
}

// Completes a problem whose geometry is known.
void add_operands(const Request& request, const Shape& output, Problem& problem) {
  validate_tensor("conv2d", "output", {output, request.input.dtype});
  if (request.residual) {
    validate_like_output("conv2d", "residual", *request.residual, {output, request.input.dtype});
  }
  validate_dtypes("conv2d", request);
  problem.dtype = request.input.dtype;
  problem.weight_dtype = request.weights.dtype;
  if (request.bias) problem.bias_dtype = request.bias->dtype;
  problem.has_residual = request.residual.has_value();
}

// `axis.pad` is the padding before the input.
Axis resolve_axis(std::string_view name, Axis axis, std::int64_t pad_after, bool same) {
  const std::int64_t window = ((axis.kernel - 1) * axis.dilation) + 1;
  if (same) {
    const std::int64_t covered = ((ceil_div(axis.input, axis.stride) - 1) * axis.stride) + window;
    const std::int64_t total = std::max<std::int64_t>(covered - axis.input, 0);
    axis.pad = total / 2;
    pad_after = total - axis.pad;
  }
  const std::int64_t padded = axis.pad + axis.input + pad_after;
  if (padded > kMaxExtent) {
    fail("conv2d: the padded {} may not exceed {}; got {}", name, kMaxExtent, padded);
  }
  if (window > padded) {
    fail(
        "conv2d: the kernel must fit in the padded input; got a {} of {} for the kernel ({} with "
        "dilation {}) and {} for the input ({} with padding {},{})",
        name, window, axis.kernel, axis.dilation, padded, axis.input, axis.pad, pad_after);
  }
  axis.output = ((padded - window) / axis.stride) + 1;
  return axis;
}

}  // namespace

void validate_weights(const TensorType& weights, const std::optional<TensorType>& bias,
                      const Conv2dOptions& options) {
  validate_tensor("conv2d", "weights", weights);
  if (weights.shape.size() != 4 || element_count(weights.shape) == 0) {
    fail("conv2d: the weights must have four axes, [K, C/groups, R, S], none of them empty; got {}",
         format_shape(weights.shape));
  }
  const Padding& padding = options.padding;
  validate_range("stride", {options.stride.height, options.stride.width}, 1);
  validate_range("dilation", {options.dilation.height, options.dilation.width}, 1);
  validate_range("padding", {padding.top, padding.left, padding.bottom, padding.right}, 0);
  validate_range("groups", {options.groups}, 1);
  if (weights.shape[0] % options.groups != 0) {
    fail("conv2d: the groups must divide the number of filters; got {} groups and weights {}",
         options.groups, format_shape(weights.shape));
  }
  validate_bias("conv2d", bias, weights.shape[0]);
  validate_activation("conv2d", options.activation);
}

Problem validate_conv(const Request& request, const Conv2dOptions& options) {
  validate_weights(request.weights, request.bias, options);
  validate_tensor("conv2d", "input", request.input);
  const Shape& shape = request.input.shape;
  const Shape& weights = request.weights.shape;
  const std::string_view layout = to_string(options.layout);
  if (shape.size() != 3 && shape.size() != 4) {
    fail("conv2d: the input must have four axes ({}), or three and no batch; got {}", layout,
         format_shape(shape));
  }
  const ImageAxes input = ImageAxes::from(shape, options.layout);
  if (input.channels != weights[1] * options.groups) {
    const std::int64_t needed = weights[1] * options.groups;
    const Layout other = options.layout == Layout::nchw ? Layout::nhwc : Layout::nchw;
    const bool fits_other = ImageAxes::from(shape, other).channels == needed;
    fail("conv2d: weights {} with groups={} need an input of {} channel{}; got {} in {} (as {}){}",
         format_shape(weights), options.groups, needed, needed == 1 ? "" : "s", input.channels,
         format_shape(shape), layout,
         fits_other ? fmt::format("; is its layout {}?", to_string(other)) : "");
  }
  if (input.height == 0 || input.width == 0) {
    fail("conv2d: only the input's batch may be empty; got {} (as {})", format_shape(shape),
         layout);
  }

  const Padding& padding = options.padding;
  const Axis y{input.height, 0, weights[2], options.stride.height, options.dilation.height,
               padding.top};
  const Axis x{input.width, 0, weights[3], options.stride.width, options.dilation.width,
               padding.left};
  Problem problem{.batch = input.batch,
                  .groups = options.groups,
                  .channels = weights[1],
                  .filters = weights[0] / options.groups,
                  .y = resolve_axis("height", y, padding.bottom, padding.is_same),
                  .x = resolve_axis("width", x, padding.right, padding.is_same),
                  .input_layout = options.layout,
                  .output_layout = options.layout,
                  .activation = options.activation,
                  .precision = options.precision};
  add_operands(request, output_shape(problem, shape.size()), problem);
  return problem;
}

Problem validate_layer(const BenchLayer& layer) {
  if (layer.input.size() != 4 || layer.input.front() == 0) {
    fail("conv2d: a layer's input must be [N, C, H, W] with N of 1 or more; got {}",
         format_shape(layer.input));
  }
  const Shape input = ImageAxes::from(layer.input, Layout::nchw).in_order(layer.options.layout);
  Request request{{input, layer.dtype}, {layer.weights, layer.dtype}};
  if (layer.bias && !layer.weights.empty())
    request.bias = {{layer.weights.front()}, bias_dtype(layer.dtype)};
  return validate_conv(request, layer.options);
}

void validate_like_output(std::string_view operation, std::string_view name,
                          const TensorType& given, const TensorType& output) {
  if (given == output) return;
  fail("{}: the {} must be {} {}; got {} {}", operation, name, to_string(output.dtype),
       format_shape(output.shape), to_string(given.dtype), format_shape(given.shape));
}

Shape output_shape(const Problem& problem, std::size_t input_rank) {
  const Shape shape = problem.output().in_order(problem.output_layout);
  return {shape.end() - static_cast<std::ptrdiff_t>(input_rank), shape.end()};
}

void require_dtype(const hal::Capabilities& device, DType dtype, std::string_view operation) {
  if (dtype != DType::float64 || device.float64) return;
  fail(
      "{}: this device has no float64; convert the input to float32, or use the device auto or cpu",
      operation);
}

}  // namespace sporkle::conv
