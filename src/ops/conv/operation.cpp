#include "ops/conv/operation.hpp"

#include <cmath>

#include "ops/conv/algorithms.hpp"
#include "ops/conv/reference.hpp"

namespace sporkle::conv {
namespace {

std::string lacks_float64(const Problem& /*problem*/, const hal::Capabilities& /*device*/) {
  return "it does not compute in float64; convert the input to float32";
}

std::vector<Algorithm> algorithms(const Problem& problem) {
  std::vector<Algorithm> all{cpu_implicit_gemm(),
                             cpu_winograd(),
                             cpu_depthwise(),
                             cpu_grouped(),
                             cpu_planar_gemm(),
                             cpu_tap_gemm(),
                             cpu_naive(),
                             gpu_implicit_gemm(),
                             gpu_matrix_gemm(),
                             gpu_winograd(),
                             gpu_depthwise(),
                             gpu_naive(),
                             portable_implicit_gemm(hal::Code::plain_glsl)};
  if (problem.dtype != DType::float64) return all;
  for (Algorithm& algorithm : all) {
    // The two names that apply to everything stand for float64's one kernel.
    if (const std::string_view name = algorithm.name; name == "implicit-gemm" || name == "naive") {
      algorithm = algorithm.code == hal::Code::native ? cpu_float64_gemm()
                                                      : portable_implicit_gemm(algorithm.code);
      algorithm.name = name;
    } else {
      algorithm.refusal = lacks_float64;
    }
  }
  return all;
}

std::string spell(const Axis& axis) {
  return fmt::format("{}>{},k{},s{},d{},p{}", axis.input, axis.output, axis.kernel, axis.stride,
                     axis.dilation, axis.pad);
}

}  // namespace

std::string Operation::key() const {
  const Problem& p = problem_;
  return fmt::format(
      "conv n={} g={} c={} k={} y={} x={} {}>{} {} weights={}{} bias={} residual={} {} {}", p.batch,
      p.groups, p.channels, p.filters, spell(p.y), spell(p.x), to_string(p.input_layout),
      to_string(p.output_layout), to_string(p.dtype), to_string(p.weight_dtype),
      p.weights_transposed ? ",transposed" : "", p.bias_dtype ? to_string(*p.bias_dtype) : "none",
      p.has_residual, to_string(p.activation), to_string(p.precision));
}

std::string Operation::form() const {
  Problem form = problem_;
  form.batch = 0;
  for (Axis* const axis : {&form.y, &form.x}) axis->input = axis->output = axis->pad = 0;
  return Operation(form).key();
}

// Keeps what decides which features a kernel uses, and whether it can move whole vectors. The sizes
// leave partial tiles.
std::unique_ptr<plan::Operation> Operation::miniature() const {
  const bool depthwise = problem_.channels == 1 && problem_.filters == 1;
  const std::int64_t groups = problem_.has_narrow_groups() ? 3 : 1;
  const std::int64_t channels = problem_.channels % 8 == 0 ? 32 : 12;
  const bool planes_have_quads =
      problem_.output_layout == Layout::nchw && problem_.output_has_quads();
  const std::int64_t width = planes_have_quads ? 8 : 9;
  const Problem small{
      .batch = 2,
      .groups = depthwise ? 20 : groups,
      .channels = depthwise ? 1 : channels,
      .filters = depthwise ? 1 : 20,
      .y = {.input = 7, .output = 7, .kernel = 3, .pad = 1},
      .x = {.input = width, .output = width, .kernel = 3, .pad = 1},
      .input_layout = problem_.input_layout,
      .output_layout = problem_.output_layout,
      .weights_transposed = problem_.weights_transposed,
      .dtype = problem_.dtype,
      .weight_dtype = problem_.weight_dtype,
      .bias_dtype = problem_.dtype == DType::float64 ? DType::float64 : DType::float32,
      .has_residual = problem_.has_residual,
      .activation = {problem_.activation.kind},
      .precision = problem_.precision};
  return std::make_unique<Operation>(small, name_);
}

std::vector<std::optional<plan::Operand>> Operation::operands() const {
  using Role = plan::Operand::Role;
  const Problem& p = problem_;
  const std::int64_t filters = p.groups * p.filters;
  const Shape weights = p.weights_transposed ? Shape{p.terms(), filters}
                                             : Shape{filters, p.channels, p.y.kernel, p.x.kernel};
  const Shape output = p.output().in_order(p.output_layout);

  std::vector<std::optional<plan::Operand>> operands(kOutput + 1);
  operands[kInput] = {"input", Role::input, p.input().in_order(p.input_layout), p.dtype};
  operands[kWeights] = {"weights", Role::weights, weights, p.weight_dtype,
                        1 / std::sqrt(static_cast<float>(p.terms()))};
  if (p.bias_dtype) operands[kBias] = {"bias", Role::weights, {filters}, *p.bias_dtype};
  if (p.has_residual) operands[kResidual] = {"residual", Role::input, output, p.dtype};
  operands[kOutput] = {"output", Role::output, output, p.dtype};
  return operands;
}

double Operation::flops() const {
  return 2 * static_cast<double>(problem_.outputs()) * static_cast<double>(problem_.terms());
}

std::vector<plan::Proposal> Operation::proposals(const hal::Capabilities& device) const {
  if (problem_.dtype == DType::float64 && !device.float64) {
    fail(
        "{}: this device has no float64; convert the input to float32, or use the device auto or "
        "cpu",
        name_);
  }
  return plan::propose(algorithms(problem_), problem_, device);
}

plan::Recipe Operation::recipe(const plan::Candidate& candidate,
                               const hal::Capabilities& device) const {
  return plan::write_recipe(algorithms(problem_), problem_, candidate, device);
}

Check Operation::check(plan::Values values, ThreadPool& threads) const {
  return check_against_reference(problem_, values, threads);
}

}  // namespace sporkle::conv
