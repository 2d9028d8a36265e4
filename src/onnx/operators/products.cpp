// Matrix products. One by a single matrix of a fixed shape, such as weights, is a 1x1 convolution.

#include "graph/view.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

Id transposed(Builder& b, Id matrices) {
  Axes order = row_major(b.rank(matrices));
  if (order.size() >= 2) std::swap(order[order.size() - 2], order.back());
  return b.transpose(matrices, order);
}

// [..., M, K] times [..., K, N].
Id times_matrices(Builder& b, Id left, Id right) {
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
    return b.zeros(batch_of(rows, columns));
  return b.multiply(b.expand(left, batch_of(rows, depth)),
                    b.expand(right, batch_of(depth, columns)));
}

// [..., K] times the transpose of [N, K].
Id times_rows(Builder& b, Id x, Id rows) {
  Dims shape = b.shape(x);
  const Dims weights = b.shape(rows);
  if (shape.empty() || weights.size() != 2 || !guard_equal(shape.back(), weights[1])) {
    fail("{} cannot be multiplied by {}", format_dims(shape),
         format_dims(b.shape(transposed(b, rows))));
  }
  if (std::exchange(shape.back(), weights[0]) == 0) return b.zeros(shape);
  if (!are_constant(weights)) {
    const Id matrix = b.rank(x) > 1 ? x : b.reshape(x, {1, weights[1]});
    return b.reshape(times_matrices(b, matrix, transposed(b, rows)), shape);
  }
  return b.convolve(x, b.reshape(rows, {weights[0], weights[1], 1, 1}), {}, {.is_product = true});
}

Outputs lower_matmul(Builder& b, const Call& call) {
  const Id left = call.input(0);
  const Id right = call.input(1);
  const Dims a = b.shape(left);
  const Dims c = b.shape(right);
  if (a.empty() || c.empty()) fail("it cannot multiply a scalar");
  if (c.size() == 2) return {times_rows(b, left, transposed(b, right))};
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
    return factor == 1 ? x : b.map("multiply", {x, b.scalar(factor)});
  };
  const Id left = call.integer("transA", 0) != 0 ? transposed(b, call.input(0)) : call.input(0);
  const Id rows = call.integer("transB", 0) != 0 ? call.input(1) : transposed(b, call.input(1));
  const Id product = scaled(times_rows(b, left, rows), call.real("alpha", 1));
  const std::optional<Id> addend = call.optional_input(2);
  const float beta = call.real("beta", 1);
  if (!addend || beta == 0) return {product};
  if (!guard_equal(broadcast_shapes(b.shape(*addend), b.shape(product)), b.shape(product))) {
    fail("{} cannot be added to a product of {}", format_dims(b.shape(*addend)),
         format_dims(b.shape(product)));
  }
  return {b.map("add", {product, scaled(*addend, beta)})};
}

}  // namespace

Family products_operators() {
  return {{"MatMul", lower_matmul}, {"Gemm", lower_gemm, "alpha beta transA transB"}};
}

}  // namespace sporkle::model
