// Determinants, by Gaussian elimination with partial pivoting.
#include <algorithm>
#include <cmath>
#include <span>

#include "onnx/operators/elementwise.hpp"

namespace sporkle::model {
namespace {

// It overwrites the matrix.
double determinant_of(std::span<double> matrix, std::size_t order) {
  const auto row = [&](std::size_t number) { return matrix.subspan(number * order, order); };
  double result = 1;
  for (std::size_t step = 0; step < order; ++step) {
    std::size_t best = step;
    for (std::size_t other = step + 1; other < order; ++other) {
      if (std::abs(row(other)[step]) > std::abs(row(best)[step]) || std::isnan(row(other)[step]))
        best = other;
    }
    const double pivot = row(best)[step];
    result *= best == step ? pivot : -pivot;
    if (best != step) std::ranges::swap_ranges(row(step), row(best));
    for (std::size_t other = step + 1; pivot != 0 && other < order; ++other) {
      std::ranges::transform(row(other), row(step), row(other).begin(),
                             [factor = row(other)[step] / pivot](double own, double leading) {
                               return own - (factor * leading);
                             });
    }
  }
  return result;
}

// No device is sure to have float64.
Constant determinants_on_host(const Constant& matrices) {
  Array all(matrices.view());
  const Shape& shape = matrices.shape();
  const auto order = static_cast<std::size_t>(shape.back());
  Array results(Shape(shape.begin(), shape.end() - 2), DType::float64);
  for (std::size_t index = 0; double& result : results.values<double>())
    result =
        determinant_of(all.values<double>().subspan(index++ * order * order, order * order), order);
  return Constant(std::move(results));
}

Outputs lower_det(Builder& b, const Call& call) {
  const Id x = real_input(b, call);
  const Dims shape = b.shape(x);
  if (shape.size() < 2 || !guard_equal(shape.end()[-2], shape.back()))
    fail("it needs square matrices; got {}", format_dims(shape));
  const Dim& order = shape.back();
  const Dims batch(shape.begin(), shape.end() - 2);
  const Id ones = b.expand(b.scalar(1), batch);
  if (product_of(shape) == 0) return {b.cast(ones, b.dtype(x))};
  if (b.dtype(x) == DType::float64) return {b.constant(determinants_on_host(b.known(x)))};
  const Launch how{.kernel = "eliminate",
                   .scalars = {order, product_of(batch)},
                   .updates = 2,
                   .passes = order,
                   .trips = 2 * order};
  return {b.launch(how, {x, ones}, {{shape, DType::float32}, {batch, DType::float32}}).back()};
}

}  // namespace

Family determinant_operators() {
  return {{"Det", lower_det}};
}

}  // namespace sporkle::model
