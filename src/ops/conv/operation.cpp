#include "ops/conv/operation.hpp"

#include <cmath>

#include "ops/conv/algorithms.hpp"
#include "ops/conv/reference.hpp"

namespace sporkle::conv {
namespace {

std::vector<Algorithm> algorithms() {
  return {cpu_implicit_gemm(), cpu_depthwise(), cpu_naive(), gpu_implicit_gemm(), gpu_naive()};
}

}  // namespace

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
  return plan::propose(algorithms(), problem_, device);
}

plan::Recipe Operation::recipe(const plan::Candidate& candidate,
                               const hal::Capabilities& device) const {
  return plan::write_recipe(algorithms(), problem_, candidate, device);
}

Check Operation::check(plan::Values values, ThreadPool& threads) const {
  return check_against_reference(problem_, values, threads);
}

}  // namespace sporkle::conv
