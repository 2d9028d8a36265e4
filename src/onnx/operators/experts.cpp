// GroupedMatMul, the product of a mixture of experts.
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// The kernel reads the weights where they lie. It has no float64, so those are copied out.
Id times_chosen(Builder& b, Id x, Id weights, Id groups) {
  const Dims w = b.shape(weights);
  const Dim rows = b.shape(groups)[0];
  const Dim choices = b.shape(groups)[1];
  const Dims shape{rows, choices, w[2]};
  if (b.dtype(x) == DType::float64)
    return b.reshape(
        matrix_product(b, b.reshape(x, {rows, 1, 1, w[1]}), b.gather(weights, 0, groups)), shape);
  const Launch how{
      .kernel = "grouped_product", .scalars = {w[1], w[2], w[0], choices, rows}, .trips = w[1]};
  return b.launch(how, {x, weights, groups}, {{shape, DType::float32}}).front();
}

Outputs lower_grouped_matmul(Builder& b, const Call& call) {
  const Dims x = b.shape(with_rank(b, with_reals(b, call.input(0), "input"), "input", 2));
  Id weights = with_rank(b, with_reals(b, call.input(1), "weights"), "weights", 3);
  if (call.integer("transB", 0) != 0) weights = transposed_matrices(b, weights);
  const Dims w = b.shape(weights);
  if (!guard_equal(x[1], w[1]))
    fail("{} cannot be multiplied by {}", format_dims(x), format_dims(w));
  const Id indices = with_integers(b, call.input(2), "group_indices");
  const Dim choices = b.shape(with_rank(b, indices, "group_indices", 2))[1];
  const Id groups =
      checked_below(b, with_shape(b, indices, "group_indices", {x[0], choices}), w[0]);
  const Id sums = times_chosen(b, call.input(0), weights, groups);
  const std::optional<Id> bias = call.optional_input(3);
  if (!bias) return {sums};
  return {plus(b, sums, b.gather(with_shape(b, *bias, "bias", {w[0], w[2]}), 0, groups))};
}

}  // namespace

Family experts_operators() {
  return {{"GroupedMatMul", lower_grouped_matmul, "transB"}};
}

}  // namespace sporkle::model
