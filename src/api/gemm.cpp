#include "sporkle/gemm.hpp"

#include <array>
#include <deque>
#include <memory>
#include <utility>

#include "api/operands.hpp"
#include "core/elements.hpp"
#include "core/error.hpp"
#include "ops/matmul/as_convolution.hpp"
#include "ops/matmul/operation.hpp"
#include "ops/matmul/validate.hpp"
#include "runtime/operation/executable.hpp"
#include "runtime/operation/piecewise.hpp"
#include "runtime/operation/tuning.hpp"
#include "runtime/sequence.hpp"
#include "runtime/slabs.hpp"
#include "runtime/tensors.hpp"

namespace sporkle {
namespace {

using detail::type_of;

matmul::Call validate_gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
                           const GemmOptions& options) {
  return matmul::validate({type_of(a), type_of(b), type_of(bias)}, options);
}

matmul::Call validate_gemm(const ArrayView& a, const ArrayView& b,
                           const std::optional<ArrayView>& bias, const GemmOptions& options) {
  const DType computed = detail::computed_dtype(b) == DType::float64
                             ? DType::float64
                             : detail::computed_dtype(a, bias);
  return matmul::validate(detail::request_of(computed, a.shape(), b, bias), options);
}

// An operand with no elements stands for zeros.
ArrayView broadcast(const ArrayView& values, const Shape& shape) {
  static constexpr float kZero = 0;
  Strides strides(shape.size());
  if (values.size() == 0) return {&kZero, DType::float32, shape, strides};
  for (std::size_t i = 0; i < values.shape().size(); ++i) {
    if (values.shape()[i] > 1)
      strides[i + shape.size() - values.shape().size()] = values.strides()[i];
  }
  return {values.data(), values.dtype(), shape, strides};
}

ArrayView as_matrix(const ArrayView& values, const matmul::Strides& strides, std::int64_t rows,
                    std::int64_t columns, std::deque<Array>& copies) {
  const Shape shape = strides.is_transposed ? Shape{columns, rows} : Shape{rows, columns};
  if (values.shape() == shape) return values;
  return {values.is_dense() ? values.data() : copies.emplace_back(values).data(), values.dtype(),
          shape};
}

// Only a convolution can pack `b`, or go through a device in pieces.
bool runs_as_convolution(const matmul::Problem& problem, const Device& device,
                         const std::string& algorithm) {
  if (problem.products() > 1) return false;
  if (!algorithm.empty()) return !matmul::Operation::has_algorithm(algorithm);
  if (detail::Access::automatic(device) != nullptr) return problem.repays_packing();
  const bool has_matrix_units = detail::runtime_of(device).capabilities().matrix_units.has_value();
  return (problem.repays_packing() &&
          !(has_matrix_units && problem.suits_matrix_units_in_place())) ||
         detail::pieces_for(device, matmul::as_packed_product(problem));
}

std::shared_ptr<const detail::OperationSignature> signature_of(const matmul::Problem& problem,
                                                               const Device& device,
                                                               const GemmOptions& options) {
  const detail::OperationOptions how{.name = "gemm", .algorithm = options.algorithm};
  if (runs_as_convolution(problem, device, options.algorithm))
    return std::make_shared<const detail::ConvSignature>(matmul::as_packed_product(problem), how);
  return std::make_shared<const detail::ProblemSignature<matmul::Operation, matmul::Problem>>(
      problem, how);
}

// By the rows of `a` or its first batch axis, which `b` has too or else broadcasts along.
bool multiply_in_slabs(const Tensor& output, const Tensor& a, const Tensor& b,
                       const std::optional<Tensor>& bias, const GemmOptions& options) {
  const std::size_t rank = a.shape().size();
  const bool shares_b = b.shape().size() < std::max<std::size_t>(rank, 3) ||
                        (b.shape().size() == rank && b.shape().front() == 1);
  const bool pairs = b.shape().size() == rank && b.shape().front() == a.shape().front();
  if (rank < (options.transpose_a ? 3U : 2U) || !(shares_b || pairs)) return false;
  return detail::run_in_slabs(shares_b ? std::vector{a, output} : std::vector{a, b, output},
                              [&](std::vector<Tensor> slabs) {
                                gemm_into(slabs.back(), slabs.front(), shares_b ? b : slabs[1],
                                          bias, options);
                              });
}

void multiply(const matmul::Call& call, const Tensor& output, const Tensor& a, const Tensor& b,
              const std::optional<Tensor>& bias, const GemmOptions& options) {
  using detail::is_same;
  using detail::is_too_large;
  const Device& device = a.device();
  detail::require_on(device, b, "gemm", "matrix b");
  if (bias) detail::require_on(device, *bias, "gemm", "bias");
  detail::require_on(device, output, "gemm", "output");
  if (element_count(call.output.shape) == 0) return;
  if (is_same(output, a) || is_same(output, b) || (bias && is_same(output, *bias)))
    fail("gemm: the output must be a tensor of its own; got one of the operands");
  if ((is_too_large(a) || is_too_large(b) || is_too_large(output)) &&
      multiply_in_slabs(output, a, b, bias, options))
    return;

  detail::HostProgram program(device);
  program.place(matmul::kA, a, false);
  program.place(matmul::kB, b, false);
  if (bias) program.place(matmul::kBias, *bias, false);
  program.place(matmul::kOutput, output, true);
  if (call.expanded) {
    if (element_count(a.shape()) > 0)
      detail::refuse_while_recording("a gemm whose operands take turns to broadcast");
    const auto expanded = [&](const Tensor& operand, const Shape& shape) {
      const Array values = detail::download(operand);
      return detail::upload(device, broadcast(values, shape), operand.dtype());
    };
    program.place(matmul::kA, expanded(a, call.expanded->a), false);
    program.place(matmul::kB, expanded(b, call.expanded->b), false);
  }
  detail::OperationExecutable(device).run(signature_of(call.problem, device, options), device,
                                          program);
}

TuneResult tune_call(const matmul::Call& call, const Device& device, const GemmOptions& options,
                     const TuneOptions& tuning) {
  detail::require_budget(tuning);
  if (element_count(call.output.shape) == 0) return {.choice = {"none", ""}, .complete = true};
  return detail::OperationExecutable(device).tune(signature_of(call.problem, device, options),
                                                  tuning);
}

}  // namespace

Tensor gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
            const GemmOptions& options) {
  const matmul::Call call = validate_gemm(a, b, bias, options);
  Tensor output = detail::uninitialised(a.device(), call.output.shape, call.output.dtype);
  multiply(call, output, a, b, bias, options);
  return output;
}

void gemm_into(Tensor& output, const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
               const GemmOptions& options) {
  const matmul::Call call = validate_gemm(a, b, bias, options);
  conv::validate_like_output("gemm", "output", type_of(output), call.output);
  multiply(call, output, a, b, bias, options);
}

Array gemm(const Device& device, const ArrayView& a, const ArrayView& b,
           const std::optional<ArrayView>& bias, const GemmOptions& options) {
  const DType result = b.dtype() == DType::float64 ? b.dtype() : conv::job_dtype(a.dtype());
  const matmul::Call call = validate_gemm(a, b, bias, options);
  if (element_count(call.output.shape) == 0) return Array(call.output.shape, result);
  std::deque<Array> copies;
  ArrayView left = call.expanded ? broadcast(a, call.expanded->a) : a;
  ArrayView right = call.expanded ? broadcast(b, call.expanded->b) : b;
  Array output =
      detail::Access::make(detail::Access::nearest(device), call.output.shape, call.output.dtype);
  ArrayView place = output;
  if (const matmul::Problem& p = call.problem;
      p.products() == 1) {  // Pieces are cut from matrices.
    left = as_matrix(left, p.a, p.m, p.k, copies);
    right = as_matrix(right, p.b, p.k, p.n, copies);
    place = as_matrix(place, {}, p.m, p.n, copies);
  }
  detail::OperationExecutable(device).run(
      signature_of(call.problem, device, options),
      std::array<const ArrayView*, matmul::kOutput + 1>{&left, &right, bias ? &*bias : nullptr,
                                                        nullptr, &place});
  return detail::as_dtype(std::move(output), result);
}

TuneResult tune_gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
                     const GemmOptions& options, const TuneOptions& tuning) {
  return tune_call(validate_gemm(a, b, bias, options), a.device(), options, tuning);
}

TuneResult tune_gemm(const Device& device, const ArrayView& a, const ArrayView& b,
                     const std::optional<ArrayView>& bias, const GemmOptions& options,
                     const TuneOptions& tuning) {
  return tune_call(validate_gemm(a, b, bias, options), device, options, tuning);
}

}  // namespace sporkle
