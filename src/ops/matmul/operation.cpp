#include "ops/matmul/operation.hpp"

#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "ops/conv/reference.hpp"
#include "ops/conv/validate.hpp"
#include "ops/matmul/algorithms.hpp"
#include "ops/matmul/as_convolution.hpp"

namespace sporkle::matmul {
namespace {

const std::vector<Algorithm>& algorithms_for(DType dtype) {
  static const std::vector<Algorithm> kUsual{cpu_tiled(), cpu_gemv(),
                                             gpu_tiled(), gpu_matrix_tiled(),
                                             gpu_gemv(),  portable_tiled(hal::Code::plain_glsl)};
  static const std::vector<Algorithm> kFloat64{cpu_float64(), portable_tiled(hal::Code::glsl),
                                               portable_tiled(hal::Code::plain_glsl)};
  return dtype == DType::float64 ? kFloat64 : kUsual;
}

std::string spell(const Strides& strides) {
  return fmt::format("{},{},{}{}", strides.batch[0], strides.batch[1], strides.leading,
                     strides.is_transposed ? ",transposed" : "");
}

// With both operands dense, and nothing broadcast.
Problem made_dense(Problem p) {
  p.a = Strides::dense(p.batch[1], p.m, p.k, p.a.is_transposed);
  p.b = Strides::dense(p.batch[1], p.k, p.n, p.b.is_transposed);
  return p;
}

template <class Number>
void scale_all(Array& values, float scale) {
  for (Number& value : values.values<Number>()) value *= scale;
}

}  // namespace

Operation::Operation(const Problem& problem, std::string_view name)
    : AlgorithmicOperation(problem, algorithms_for(problem.dtype)), name_(name) {}

bool Operation::has_algorithm(std::string_view name) {
  return std::ranges::count(algorithms_for(DType::float32), name, &Algorithm::name) > 0;
}

std::vector<std::optional<plan::Operand>> Operation::operands() const {
  using Role = plan::Operand::Role;
  const Problem& p = problem();
  std::vector<std::optional<plan::Operand>> operands(kOutput + 1);
  operands[kA] = {"matrix a", Role::input, {p.reach(p.a, p.m, p.k)}, p.dtype};
  operands[kB] = {"matrix b",
                  Role::input,
                  {p.reach(p.b, p.k, p.n)},
                  p.b_dtype,
                  1 / std::sqrt(static_cast<float>(p.k))};
  if (p.bias_dtype) operands[kBias] = {"bias", Role::input, {p.n}, *p.bias_dtype};
  operands[kOutput] = {"output", Role::output, {p.outputs()}, p.dtype};
  return operands;
}

std::string Operation::key() const {
  const Problem& p = problem();
  return fmt::format("matmul batch={}x{} m={} n={} k={} a={} b={}{} {} b={} bias={} scale={} {} {}",
                     p.batch[0], p.batch[1], p.m, p.n, p.k, spell(p.a), spell(p.b),
                     p.interleaves_output ? " interleaved" : "", to_string(p.dtype),
                     to_string(p.b_dtype), p.bias_dtype ? to_string(*p.bias_dtype) : "none",
                     p.scale, to_string(p.activation), to_string(p.precision));
}

std::string Operation::form() const {
  return Operation(problem().form()).key();
}

plan::Extents Operation::extents() const {
  return {problem().products(), problem().m, problem().n, problem().k};
}

// A thin product stays so.
std::unique_ptr<plan::Operation> Operation::scaled(double factor) const {
  Problem other = problem();
  std::vector<std::int64_t*> extents{&other.k};
  if (!other.has_few_long_sums()) extents.push_back(&other.n);
  if (!other.is_thin()) extents.push_back(&other.m);
  const double each = std::pow(factor, 1 / as_double(std::ssize(extents)));
  for (std::int64_t* const extent : extents)
    *extent = std::max<std::int64_t>(std::llround(as_double(*extent) * each), 1);
  return std::make_unique<Operation>(made_dense(other), name_);
}

// Kernels read whole vectors where every extent is a multiple of 8, and else single elements.
std::vector<std::unique_ptr<plan::Operation>> Operation::specimens(double factor) const {
  const bool has_long_sums = problem().has_few_long_sums();
  const auto k =
      round_up<std::int64_t>(std::llround(std::ceil((has_long_sums ? 8200 : 264) * factor)), 8);
  std::vector<std::unique_ptr<plan::Operation>> all;
  const auto add = [&](const Problem& sizes) {
    Problem other = problem();
    other.batch = sizes.batch;
    other.m = sizes.m;
    other.n = sizes.n;
    other.k = sizes.k;
    all.push_back(std::make_unique<Operation>(made_dense(other), name_));
  };
  if (has_long_sums) {
    add({.batch = {2, 2}, .m = 3, .n = 37, .k = k + 3});
    add({.m = 8, .n = 72, .k = k});
  } else if (problem().is_thin()) {
    add({.batch = {2, 2}, .m = 3, .n = 523, .k = k + 3});
    add({.m = 4, .n = 528, .k = k});
  } else {
    add({.m = 261, .n = 263, .k = k + 3});
    add({.m = 264, .n = 272, .k = k});
    add({.batch = {2, 3}, .m = 19, .n = 21, .k = k + 3});
  }
  return all;
}

double Operation::flops() const {
  return 2 * as_double(problem().outputs()) * as_double(problem().k);
}

std::vector<plan::Proposal> Operation::proposals(const hal::Capabilities& device) const {
  conv::require_dtype(device, problem().dtype, name_);
  return AlgorithmicOperation::proposals(device);
}

// By the convolution's reference, with the operands viewed in the order that it takes.
Check Operation::check(plan::Values values, ThreadPool& threads) const {
  const Problem& p = problem();
  const std::int64_t outer = p.batch[0];
  const std::int64_t inner = p.batch[1];
  const auto view = [&](plan::Slot slot, const Shape& shape, const Shape& strides) {
    const ArrayView& flat = values[slot].value();
    return ArrayView(flat.data(), flat.dtype(), shape, strides);
  };
  const auto by_rows = [&](plan::Slot slot, const Strides& s, std::int64_t columns) {
    return view(slot, {p.m, outer, inner, columns}, {s.row(), s.batch[0], s.batch[1], s.column()});
  };
  Array weights(
      view(kB, {outer, inner, p.n, p.k}, {p.b.batch[0], p.b.batch[1], p.b.column(), p.b.row()}),
      p.dtype == DType::float64 ? p.dtype : DType::float32);
  if (p.dtype == DType::float64) {
    scale_all<double>(weights, p.scale);
  } else {
    scale_all<float>(weights, p.scale);
  }

  std::vector<std::optional<ArrayView>> operands(conv::kOutput + 1);
  operands[conv::kInput] = by_rows(kA, p.a, p.k);
  operands[conv::kWeights] = weights.view();
  if (p.bias_dtype) operands[conv::kBias] = view(kBias, {p.products(), p.n}, {0, 1});
  operands[conv::kOutput] = by_rows(kOutput, p.output(), p.n);
  return conv::check_against_reference(as_convolution(p), operands, threads);
}

}  // namespace sporkle::matmul
