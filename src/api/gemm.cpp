#include "sporkle/gemm.hpp"

#include <algorithm>
#include <memory>

#include "api/operands.hpp"
#include "core/elements.hpp"
#include "core/error.hpp"
#include "runtime/operation/executable.hpp"
#include "runtime/tensors.hpp"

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

// An empty sum is taken as one of a single zero.
ArrayView zeros(const Shape& empty) {
  static constexpr float kZero = 0;
  Shape shape = empty;
  std::ranges::replace(shape, 0, 1);
  return {&kZero, DType::float32, shape, {0, 0}};
}

std::shared_ptr<const detail::OperationSignature> signature_of(conv::Problem problem,
                                                               const GemmOptions& options) {
  problem.channels = std::max<std::int64_t>(problem.channels, 1);
  return std::make_shared<const detail::ConvSignature>(
      problem, detail::OperationOptions{.name = "gemm", .algorithm = options.algorithm});
}

void multiply(const conv::Problem& problem, const Tensor& output, const Tensor& a, const Tensor& b,
              const std::optional<Tensor>& bias, const GemmOptions& options) {
  const Device& device = a.device();
  detail::HostProgram program(device);
  program.place(conv::kInput, a, false);
  program.place(conv::kWeights, detail::require_on(device, b, "gemm", "matrix b"), false);
  if (bias) program.place(conv::kBias, detail::require_on(device, *bias, "gemm", "bias"), false);
  detail::require_on(device, output, "gemm", "output");
  if (problem.outputs() == 0) return;
  if (program.has(output))
    fail("gemm: the output must be a tensor of its own; got one of the operands");
  program.place(conv::kOutput, output, true);
  if (problem.channels == 0) {
    program.place(conv::kInput, detail::upload(device, zeros(a.shape()), a.dtype()), false);
    program.place(conv::kWeights, detail::upload(device, zeros(b.shape()), b.dtype()), false);
  }
  detail::OperationExecutable(device).run(signature_of(problem, options), device, program);
}

}  // namespace

Tensor gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
            const GemmOptions& options) {
  const conv::Problem problem = validate({type_of(a), type_of(b), type_of(bias)}, options);
  Tensor output = detail::uninitialised(a.device(), output_shape(problem), problem.dtype);
  multiply(problem, output, a, b, bias, options);
  return output;
}

void gemm_into(Tensor& output, const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
               const GemmOptions& options) {
  const conv::Problem problem = validate({type_of(a), type_of(b), type_of(bias)}, options);
  conv::validate_like_output("gemm", "output", type_of(output),
                             {output_shape(problem), problem.dtype});
  multiply(problem, output, a, b, bias, options);
}

Array gemm(const Device& device, const ArrayView& a, const ArrayView& b,
           const std::optional<ArrayView>& bias, const GemmOptions& options) {
  const DType result = b.dtype() == DType::float64 ? b.dtype() : conv::job_dtype(a.dtype());
  const DType computed =
      detail::computed_dtype(b) == DType::float64 ? DType::float64 : detail::computed_dtype(a);
  const conv::Problem problem = validate(detail::request_of(computed, a.shape(), b, bias), options);
  if (problem.outputs() == 0) return Array(output_shape(problem), result);
  const bool is_empty_sum = problem.channels == 0;
  return detail::as_dtype(
      detail::run_once(device, signature_of(problem, options),
                       {output_shape(problem), problem.dtype}, is_empty_sum ? zeros(a.shape()) : a,
                       is_empty_sum ? zeros(b.shape()) : b, bias),
      result);
}

}  // namespace sporkle
