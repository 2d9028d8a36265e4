// Matrix products. One by a single matrix of weights is a 1x1 convolution.

#include <cmath>

#include "core/elements.hpp"
#include "onnx/operators/integer_layers.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// The two have the same batch axes.
Id integer_product(Builder& b, Id left, Id right) {
  const DType own = b.dtype(left);
  const bool is_wide = size_of(own) == 8;
  const DType summed = is_wide ? DType::int64 : DType::int32;
  Dims shape = b.shape(left);
  const Dim depth = std::exchange(shape.back(), b.shape(right).back());
  const Launch how{.kernel = "multiply_words",
                   .scalars = {Dim(is_wide ? 2 : 1), shape.back(), depth, shape.end()[-2],
                               product_of({shape.begin(), shape.end() - 2})},
                   .trips = depth};
  return b.cast(
      b.launch(how, {b.cast(left, summed), b.cast(right, summed)}, {{shape, summed}}).front(), own);
}

// [..., M, K] times [..., K, N].
Id times_matrices(Builder& b, Id left, Id right) {
  if (b.dtype(left) != b.dtype(right) && !(is_float(b.dtype(left)) && is_float(b.dtype(right))))
    fail("{} cannot be multiplied by {}", to_string(b.dtype(left)), to_string(b.dtype(right)));
  const Dims a = b.shape(left);
  const Dims c = b.shape(right);
  const Dim& rows = a[a.size() - 2];
  const Dim& depth = a.back();
  const Dim& columns = c.back();
  if (!guard_equal(c[c.size() - 2], depth))
    fail("{} cannot be multiplied by {}", format_dims(a), format_dims(c));
  const Dims batch = broadcast_shapes({a.begin(), a.end() - 2}, {c.begin(), c.end() - 2});
  const auto batch_of = [&](const Dim& first, const Dim& second) {
    Dims shape = batch;
    shape.insert(shape.end(), {first, second});
    return shape;
  };
  if (product_of(batch_of(rows, columns)) == 0 || depth == 0)
    return b.expand(b.integer(0, b.dtype(left)), batch_of(rows, columns));
  left = b.expand(left, batch_of(rows, depth));
  right = b.expand(right, batch_of(depth, columns));
  return is_float(b.dtype(left)) ? b.multiply(left, right) : integer_product(b, left, right);
}

// It would pack computed weights again in each run, and is not folded in float64.
bool suits_convolution(const Builder& b, Id x, Id weights) {
  return is_float(b.dtype(x)) && is_float(b.dtype(weights)) && b.is_known(weights) &&
         (b.dtype(x) != DType::float64 || !b.is_known(x));
}

// [..., K] times the transpose of [N, K].
Id times_rows(Builder& b, Id x, Id rows) {
  Dims shape = b.shape(x);
  const Dims weights = b.shape(rows);
  if (shape.empty() || weights.size() != 2 || !guard_equal(shape.back(), weights[1])) {
    fail("{} cannot be multiplied by {}", format_dims(shape),
         format_dims(b.shape(transposed_matrices(b, rows))));
  }
  const Dim count = product_of({shape.begin(), shape.end() - 1});
  if (std::exchange(shape.back(), weights[0]) == 0 || !suits_convolution(b, x, rows)) {
    const Id matrix = b.reshape(x, {count, weights[1]});
    return b.reshape(times_matrices(b, matrix, transposed_matrices(b, rows)), shape);
  }
  return b.convolve(x, b.reshape(rows, {weights[0], weights[1], 1, 1}), {}, {.is_product = true});
}

Outputs lower_matmul(Builder& b, const Call& call) {
  const Id left = call.input(0);
  const Id right = call.input(1);
  const Dims a = b.shape(left);
  const Dims c = b.shape(right);
  if (a.empty() || c.empty()) fail("it cannot multiply a scalar");
  if (const std::optional<Id> result = multiply_dequantised(b, left, right, false))
    return {*result};
  if (c.size() == 2) return {times_rows(b, left, transposed_matrices(b, right))};
  if (c.size() == 1)
    return {b.reshape(times_rows(b, left, b.reshape(right, {1, c[0]})), {a.begin(), a.end() - 1})};
  if (a.size() > 1) return {times_matrices(b, left, right)};
  const Id products = times_matrices(b, b.reshape(left, {1, a[0]}), right);
  Dims shape = b.shape(products);
  shape.erase(shape.end() - 2);
  return {b.reshape(products, shape)};
}

Outputs lower_gemm(Builder& b, const Call& call) {
  const auto scaled = [&](Id x, float factor) {
    if (factor == 1) return x;
    if (is_float(b.dtype(x))) return b.map("multiply", {x, b.scalar(factor)});
    // Integers stay exact under a whole factor. Otherwise only the sum is truncated.
    const DType dtype = factor == std::trunc(factor) ? b.dtype(x) : DType::float64;
    return b.map("multiply", {b.cast(x, dtype), b.number(factor, dtype)});
  };
  const Id left =
      call.integer("transA", 0) != 0 ? transposed_matrices(b, call.input(0)) : call.input(0);
  const Id right = call.input(1);
  const bool are_rows = call.integer("transB", 0) != 0;
  const std::optional<Id> of_codes = multiply_dequantised(b, left, right, are_rows);
  const Id product = scaled(
      of_codes ? *of_codes : times_rows(b, left, are_rows ? right : transposed_matrices(b, right)),
      call.real("alpha", 1));
  const std::optional<Id> addend = call.optional_input(2);
  const float beta = call.real("beta", 1);
  if (!addend || beta == 0) return {product};
  if (!guard_equal(broadcast_shapes(b.shape(*addend), b.shape(product)), b.shape(product))) {
    fail("{} cannot be added to a product of {}", format_dims(b.shape(*addend)),
         format_dims(b.shape(product)));
  }
  const Id term = scaled(*addend, beta);
  return {b.map("add", {b.dtype(term) == DType::float64 ? b.cast(product, DType::float64) : product,
                        b.dtype(product) == DType::float64 ? b.cast(term, DType::float64) : term})};
}

}  // namespace

Family products_operators() {
  return {{"MatMul", lower_matmul}, {"Gemm", lower_gemm, "alpha beta transA transB"}};
}

}  // namespace sporkle::model
