#include "ops/conv/operation.hpp"

#include <cmath>

#include "ops/builtin/chain_function.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/integer/integer.hpp"
#include "ops/conv/reference.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle::conv {
namespace {

std::string lacks_float64(const Problem& /*problem*/, const hal::Capabilities& /*device*/) {
  return "it does not compute in float64; convert the input to float32";
}

std::vector<Algorithm> list_algorithms(DType dtype) {
  std::vector<Algorithm> all{cpu_implicit_gemm(), cpu_winograd(),
                             cpu_depthwise(),     cpu_grouped(),
                             cpu_planar_gemm(),   cpu_tap_gemm(),
                             cpu_naive(),         gpu_implicit_gemm(),
                             gpu_matrix_gemm(),   gpu_matrix_window(),
                             gpu_winograd(),      gpu_depthwise(),
                             gpu_naive(),         portable_implicit_gemm(hal::Code::plain_glsl)};
  if (dtype != DType::float64) return all;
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

std::string spell(const std::optional<linalg::Requantisation>& form) {
  if (!form) return {};
  return fmt::format(" codes={}+{}>{},p{}{}", to_string(form->input), to_string(form->residual),
                     to_string(form->output), form->padding, form->rounds_first ? ",rounded" : "");
}

bool is_row(const Problem& p) {
  return p.y.is_pointwise() && p.y.output == 1;
}

// To that many outputs, or as few as the shuffle's crop allows.
void resize(Axis& axis, const linalg::Shuffle::Side& side, std::int64_t output) {
  output = std::max(output, ceil_div(side.before + side.after + 1, side.block));
  axis.input = std::max<std::int64_t>(axis.input + ((output - axis.output) * axis.stride), 1);
  axis.output = output;
}

}  // namespace

const std::vector<Algorithm>& algorithms(DType dtype) {
  static const std::vector<Algorithm> kUsual = list_algorithms(DType::float32);
  static const std::vector<Algorithm> kFloat64 = list_algorithms(DType::float64);
  static const std::vector<Algorithm> kIntegers = integer_algorithms();
  if (dtype == DType::int8) return kIntegers;
  return dtype == DType::float64 ? kFloat64 : kUsual;
}

Operation::Operation(const Problem& problem, std::string_view name)
    : AlgorithmicOperation(problem, algorithms(problem.dtype)), name_(name) {}

std::string Operation::key() const {
  const Problem& p = problem();
  return fmt::format(
      "conv n={} g={} c={} k={} y={} x={} {}>{} {} weights={}{} bias={} residual={} {} {}{}{}",
      p.batch, p.groups, p.channels, p.filters, spell(p.y), spell(p.x), to_string(p.input_layout),
      to_string(p.output_layout), to_string(p.dtype), to_string(p.weight_dtype),
      p.weights_transposed ? ",transposed" : "", p.bias_dtype ? to_string(*p.bias_dtype) : "none",
      p.has_residual, to_string(p.activation), to_string(p.precision), p.is_exact ? " exact" : "",
      spell(p.integers));
}

std::string Operation::form() const {
  return Operation(problem().form()).key();
}

plan::Extents Operation::extents() const {
  return {problem().batch, problem().y.output, problem().x.output, 1};
}

// An image keeps its proportions, and a line of pixels stays one.
std::unique_ptr<plan::Operation> Operation::scaled(double factor) const {
  Problem other = problem();
  const auto scale = [](Axis& axis, const linalg::Shuffle::Side& side, double by) {
    resize(axis, side, std::llround(as_double(axis.output) * by));
  };
  if (!is_row(other)) scale(other.y, other.shuffle.y, std::sqrt(factor));
  scale(other.x, other.shuffle.x, is_row(problem()) ? factor : std::sqrt(factor));
  // The batch takes what the axes could not.
  const double left = factor * as_double(problem().pixels()) / as_double(other.pixels());
  if (left < 1)
    other.batch = std::max<std::int64_t>(std::llround(as_double(other.batch) * left), 1);
  return std::make_unique<Operation>(other, name_);
}

// The form fixes the filters and the length of the sums. A wide layer gets fewer pixels.
std::vector<std::unique_ptr<plan::Operation>> Operation::specimens(double factor) const {
  constexpr double kFewestPixels = 200;
  constexpr double kAmplePixels = 600;
  constexpr double kAmpleOutputs = 1 << 15;
  constexpr double kAmpleFlops = 1e9;
  const Problem& p = problem();
  const double pixels =
      std::clamp(kAmpleFlops / flops() * as_double(p.pixels()), kFewestPixels,
                 std::max(kAmplePixels, kAmpleOutputs / as_double(p.groups * p.filters)));
  std::vector<std::unique_ptr<plan::Operation>> all;
  const auto add = [&](std::int64_t batch, double area) {
    const auto odd = [](double extent) { return static_cast<std::int64_t>(extent) | 1; };
    Problem other = p;
    other.batch = batch;
    if (!is_row(p)) resize(other.y, other.shuffle.y, odd(std::sqrt(area / 2)));
    resize(other.x, other.shuffle.x, odd(std::ceil(area / as_double(other.y.output))));
    all.push_back(std::make_unique<Operation>(other, name_));
  };
  add(1, pixels * factor);
  add(3, 15 * factor);
  return all;
}

std::vector<std::optional<plan::Operand>> Operation::operands() const {
  using Role = plan::Operand::Role;
  const Problem& p = problem();
  if (p.integers) return integer_operands(p);
  const std::int64_t filters = p.groups * p.filters;
  const Shape weights = p.weights_transposed ? Shape{p.terms(), filters}
                                             : Shape{filters, p.channels, p.y.kernel, p.x.kernel};

  std::vector<std::optional<plan::Operand>> operands((p.tail.has_operand ? kOperand : kOutput) + 1);
  operands[kInput] = {"input", Role::input, p.stored_shape(kInput), p.dtype};
  operands[kWeights] = {"weights", Role::weights, weights, p.weight_dtype,
                        1 / std::sqrt(static_cast<float>(p.terms()))};
  if (p.bias_dtype)
    operands[kBias] = {"bias", Role::weights, {(1 + p.tail.vectors) * filters}, *p.bias_dtype};
  if (p.has_residual)
    operands[kResidual] = {"residual", Role::input, p.stored_shape(kResidual), p.dtype};
  if (p.tail.has_operand)
    operands[kOperand] = {"operand", Role::input, p.stored_shape(kOperand), p.dtype};
  operands[kOutput] = {"output", Role::output, p.stored_shape(kOutput), p.dtype};
  return operands;
}

double Operation::flops() const {
  return 2 * static_cast<double>(problem().outputs()) * static_cast<double>(problem().terms());
}

std::vector<plan::Proposal> Operation::proposals(const hal::Capabilities& device) const {
  require_dtype(device, problem().dtype, name_);
  return AlgorithmicOperation::proposals(device);
}

// The steps that finish sums get the tail and the operand here, so that no algorithm need know of
// them. The portable kernels see to both themselves.
plan::Recipe Operation::recipe(const plan::Candidate& candidate, const hal::Capabilities& device,
                               plan::Sizes sizes) const {
  plan::Recipe recipe = AlgorithmicOperation::recipe(candidate, device, sizes);
  const Tail& tail = problem().tail;
  const bool is_portable = device.code == hal::Code::plain_glsl ||
                           (problem().integers && candidate.algorithm == kPortableIntegers);
  if ((!tail.function && !problem().integers) || is_portable) return recipe;
  if (tail.function && device.code == hal::Code::native) tail.function->prepare(device.simd);
  for (plan::Step& step : recipe.run) {
    std::vector<plan::Slot>& bindings = step.bindings;
    if (bindings.size() <= kOutput || bindings[kOutput] != kOutput) continue;
    if (auto* const glsl = std::get_if<hal::GlslSource>(&step.source);
        glsl != nullptr && tail.function)
      *glsl = tail.function->linked_to(*glsl, device.is_software());
    if (!problem().has_operand()) continue;
    bindings.resize(std::max(bindings.size(), kOperandBinding + 1), plan::kAbsent);
    bindings[kOperandBinding] = kOperand;
  }
  return recipe;
}

Check Operation::check(plan::Values values, ThreadPool& threads) const {
  if (problem().integers) return check_integers(problem(), values, threads);
  return check_against_reference(problem(), values, threads);
}

}  // namespace sporkle::conv
