#include "sporkle/gemm.hpp"

#include <algorithm>

#include "api/one_shot.hpp"
#include "api/operands.hpp"
#include "core/elements.hpp"
#include "core/error.hpp"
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

// An empty sum is taken as one of a single zero.
ArrayView zeros(const Shape& empty) {
  static constexpr float kZero = 0;
  Shape shape = empty;
  std::ranges::replace(shape, 0, 1);
  return {&kZero, DType::float32, shape, {0, 0}};
}

}  // namespace

Tensor gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
            const GemmOptions& options) {
  const conv::Problem problem = validate({type_of(a), type_of(b), type_of(bias)}, options);
  Tensor output = a.device().empty(output_shape(problem), problem.dtype);
  gemm_into(output, a, b, bias, options);
  return output;
}

void gemm_into(Tensor& output, const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
               const GemmOptions& options) {
  conv::Problem problem = validate({type_of(a), type_of(b), type_of(bias)}, options);
  conv::validate_like_output("gemm", "output", type_of(output),
                             {output_shape(problem), problem.dtype});
  const Device& device = a.device();
  const bool is_empty_sum = problem.channels == 0;
  if (is_empty_sum) problem.channels = 1;
  const Tensor left = is_empty_sum ? detail::upload(device, zeros(a.shape()), a.dtype()) : a;
  const Tensor right = is_empty_sum ? detail::upload(device, zeros(b.shape()), b.dtype()) : b;
  const detail::Tensors operands{
      &left, detail::require_on(device, &right, "gemm", "matrix b"),
      detail::require_on(device, detail::address_of(bias), "gemm", "bias"), nullptr,
      detail::require_on(device, &output, "gemm", "output")};
  if (problem.outputs() == 0) return;
  if (const plan::Operands buffers = detail::buffers_of(operands);
      std::ranges::count(buffers, buffers[conv::kOutput]) > 1) {
    fail("gemm: the output must be a tensor of its own; got one of the operands");
  }
  detail::OneShot{problem, "gemm", options.algorithm}.run(output, operands);
}

Array gemm(const Device& device, const ArrayView& a, const ArrayView& b,
           const std::optional<ArrayView>& bias, const GemmOptions& options) {
  const DType result = b.dtype() == DType::float64 ? b.dtype() : conv::job_dtype(a.dtype());
  const DType computed =
      detail::computed_dtype(b) == DType::float64 ? DType::float64 : detail::computed_dtype(a);
  conv::Problem problem = validate(detail::request_of(computed, a.shape(), b, bias), options);
  if (problem.outputs() == 0) return Array(output_shape(problem), result);
  const bool is_empty_sum = problem.channels == 0;
  if (is_empty_sum) problem.channels = 1;
  return detail::as_dtype(
      detail::OneShot{problem, "gemm", options.algorithm}.run(
          device, output_shape(problem),
          {is_empty_sum ? zeros(a.shape()) : a, is_empty_sum ? zeros(b.shape()) : b, bias}),
      result);
}

}  // namespace sporkle
