#include "sporkle/gemm.hpp"

#include <mutex>

#include "api/operands.hpp"
#include "api/state.hpp"
#include "core/elements.hpp"
#include "ops/conv/operation.hpp"

namespace sporkle {
namespace {

using detail::type_of;

conv::Problem validate(const conv::Request& request, const GemmOptions& options) {
  return conv::validate_gemm(request, options.transpose_a, options.transpose_b, options.activation,
                             options.precision);
}

Shape output_shape(const conv::Problem& problem) {
  return {problem.pixels(), problem.filters};
}

Tensor zeros(const Device& device, std::int64_t count, DType dtype) {
  const float zero = 0;
  return detail::upload(device, ArrayView(&zero, DType::float32, {count}, {0}), dtype);
}

std::shared_ptr<plan::Plan> plan_for(const Device& device, const conv::Problem& problem,
                                     const std::string& algorithm) {
  detail::DeviceState& state = detail::Access::state(device);
  const std::scoped_lock lock(state.gemm_mutex);
  return state.gemm_plans.find_or_make({problem, algorithm}, [&] {
    const conv::Operation operation(problem, "gemm");
    const plan::Candidate candidate = state.tuner.choose(operation, algorithm).candidate;
    return std::make_shared<plan::Plan>(state.runtime,
                                        operation.recipe(candidate, state.runtime.capabilities()));
  });
}

void multiply(conv::Problem problem, const Tensor& output, Tensor a, Tensor b,
              const std::optional<Tensor>& bias, const std::string& algorithm) {
  const Device& device = output.device();
  if (problem.channels == 0) {  // An empty sum is one of a single zero.
    problem.channels = 1;
    a = zeros(device, problem.pixels(), a.dtype());
    b = zeros(device, problem.filters, b.dtype());
  }
  const plan::Operands operands{detail::buffer_of(a, device, "gemm", "matrix a"),
                                detail::buffer_of(b, device, "gemm", "matrix b"),
                                detail::buffer_of(bias, device, "gemm", "bias"), nullptr,
                                detail::buffer_of(output, device, "gemm", "output")};
  if (problem.outputs() == 0) return;
  detail::Access::state(output).written =
      plan_for(device, problem, algorithm)->pack_and_run(operands);
}

}  // namespace

Tensor gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
            const GemmOptions& options) {
  const conv::Problem problem = validate({type_of(a), type_of(b), type_of(bias)}, options);
  Tensor output = a.device().empty(output_shape(problem), problem.dtype);
  multiply(problem, output, a, b, bias, options.algorithm);
  return output;
}

Array gemm(const Device& device, const ArrayView& a, const ArrayView& b,
           const std::optional<ArrayView>& bias, const GemmOptions& options) {
  conv::Request request{type_of(a), type_of(b)};
  if (bias) request.bias = {bias->shape(), DType::float32};
  const conv::Problem problem = validate(request, options);
  return detail::compute_array(
      device, output_shape(problem), problem.dtype, [&](const Tensor& out) {
        multiply(problem, out, detail::lend(device, a, problem.dtype),
                 detail::lend(device, b, problem.weight_dtype),
                 detail::lend(device, bias, DType::float32), options.algorithm);
      });
}

}  // namespace sporkle
