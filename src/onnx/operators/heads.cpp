#include "onnx/operators/heads.hpp"

#include <cmath>

#include "core/math.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {

Id split_heads(Builder& b, Id x, std::string_view name, const Dim& heads) {
  const Dim width = b.shape(with_rank(b, with_reals(b, x, name), name, 3))[2];
  if (guard_less(heads, 1) || !guard_equal(width / heads * heads, width))
    fail("its {} of {} cannot have {} heads", name, format_dims(b.shape(x)), heads.hint());
  return b.transpose(split_axis(b, x, 2, heads, width / heads), {0, 2, 1, 3});
}

Id join_heads(Builder& b, Id x) {
  return join_with_next(b, b.transpose(x, {0, 2, 1, 3}), 2);
}

Id after_past(Builder& b, std::optional<Id> past, Id heads, std::string_view name) {
  if (!past) return heads;
  Dims shape = b.shape(heads);
  shape[2] = b.shape(with_rank(b, with_reals(b, *past, name), name, 4))[2];
  return b.concat({with_shape(b, *past, name, shape), heads}, 2);
}

Attention::Attention(Builder& b, Id queries, Id keys, Id values)
    : b_(b),
      queries_(with_rank(b, with_reals(b, queries, "queries"), "queries", 4)),
      keys_(with_rank(b, with_reals(b, keys, "keys"), "keys", 4)),
      values_(with_rank(b, with_reals(b, values, "values"), "values", 4)),
      wide_(b.dtype(queries) == DType::float64 ? DType::float64 : DType::float32),
      shape_(b.shape(queries)) {
  const Dims k = b.shape(keys);
  with_shape(b, keys, "keys", {shape_[0], k[1], k[2], shape_[3]});
  with_shape(b, values, "values", {k[0], k[1], k[2], b.shape(values)[3]});
  if (k[1] == 0 || !guard_equal(shape_[1] / k[1] * k[1], shape_[1]))
    fail("{} heads of queries cannot share {} of keys", shape_[1].hint(), k[1].hint());
  shape_[3] = k[2];
}

void Attention::add_bias(Id bias, std::string_view name) {
  bias_ = plus(b_, b_.cast(within_shape(b_, bias, name, shape_), wide_), bias_);
}

void Attention::hide_unless(Id truth, float penalty) {
  add_bias(b_.map("choose", {truth, b_.scalar(0), b_.scalar(penalty)}, DType::float32), "mask");
}

Id Attention::by_sequence(Id integers) {
  return b_.reshape(b_.cast(integers, DType::int32), {product_of(b_.shape(integers)), 1, 1, 1});
}

void Attention::hide_outside(const KeyWindow& window, Id offset) {
  if (!window.before && !window.after) return;
  const Id places = b_.map("add", {b_.iota(shape_[2], 2, 4), by_sequence(offset)});
  const Id ahead = b_.map("subtract", {b_.iota(shape_[3]), places});
  const Id nearest = b_.map("clip", {ahead, whole_number(b_, -window.before.value_or(INT32_MAX)),
                                     whole_number(b_, window.after.value_or(INT32_MAX))});
  hide_unless(b_.map("equal", {ahead, nearest}, DType::boolean));
}

Id Attention::is_key_before(Id ends) {
  with_shape(b_, with_integers(b_, ends, "lengths"), "lengths", {shape_[0]});
  return b_.map("less", {b_.iota(shape_[3]), by_sequence(ends)}, DType::boolean);
}

// The rows of all the queries that share a head make one matrix, so that it is not repeated.
Id Attention::grouped_product(Id by_query_head, Id by_key_head) {
  const Dim groups = b_.shape(by_key_head)[1];
  const Dims rows{shape_[0], groups, shape_[1] / groups * shape_[2], b_.shape(by_query_head)[3]};
  return b_.reshape(matrix_product(b_, b_.reshape(by_query_head, rows), by_key_head),
                    {shape_[0], shape_[1], shape_[2], b_.shape(by_key_head)[3]});
}

Id Attention::scores(std::optional<float> scale) {
  const double factor =
      scale ? *scale : 1 / std::sqrt(as_double(guard_value(b_.shape(queries_)[3])));
  return grouped_product(b_.map("multiply", {queries_, b_.number(factor, wide_)}),
                         transposed_matrices(b_, keys_));
}

Id Attention::capped(Id scores, float softcap) {
  if (!(softcap > 0)) return scores;
  return times_number(b_, b_.map("tanh", {b_.map("divide", {scores, b_.scalar(softcap)})}),
                      softcap);
}

Id Attention::biased(Id scores) {
  return plus(b_, scores, bias_);
}

Id Attention::probabilities(Id scores, std::optional<Id> sinks) {
  if (sinks) {
    const Id column = b_.reshape(b_.cast(*sinks, b_.dtype(scores)), {shape_[1], 1, 1});
    scores = b_.concat({scores, b_.expand(column, {shape_[0], shape_[1], shape_[2], 1})}, 3);
  }
  return b_.slice(apply(b_, "Softmax", {scores}).front(), 3, 0, shape_[3]);
}

Id Attention::mix(Id probabilities) {
  return grouped_product(probabilities, values_);
}

Id Attention::zero_blind_rows(Id x) {
  if (!bias_) return x;
  const Id rows = b_.rank(*bias_) > 0 ? *bias_ : b_.reshape(*bias_, {1});
  const Id best = b_.reduce(rows, {{b_.rank(rows) - 1}, Reduce::Combining::largest});
  const Id is_blind =
      b_.map("equal", {best, b_.scalar(-std::numeric_limits<float>::infinity())}, DType::boolean);
  return b_.map("choose", {is_blind, b_.scalar(0), x}, wide_);
}

Rotation Rotation::at(Builder& b, Id cosines, Id sines, Id positions, bool is_interleaved) {
  with_shape(b, sines, "sin_cache", b.shape(with_rank(b, cosines, "cos_cache", 2)));
  with_rank(b, with_integers(b, positions, "position_ids"), "position_ids", 2);
  return {.cosines = b.gather(cosines, 0, positions),
          .sines = b.gather(sines, 0, positions),
          .is_interleaved = is_interleaved};
}

// One pass: each element times the cosine, and its partner times the sine or its negative.
Id Rotation::operator()(Builder& b, Id heads) const {
  const Dims shape = b.shape(heads);
  const Dims angles = b.shape(with_rank(b, with_reals(b, cosines, "cos_cache"), "cos_cache", 3));
  const Dim& pairs = angles[2];
  within_shape(b, cosines, "positions' cosines", {shape[0], shape[2], pairs});
  with_shape(b, with_reals(b, sines, "sin_cache"), "sin_cache", angles);
  if (guard_less(shape[3], 2 * pairs))
    fail("a head of {} has no {} pairs to rotate", shape[3].hint(), pairs.hint());
  const auto paired = [&](Id x, const Dim& members) {
    return is_interleaved ? split_axis(b, x, 3, pairs, members)
                          : split_axis(b, x, 3, members, pairs);
  };
  const auto for_all_heads = [&](Id x) { return paired(split_axis(b, x, 1, 1, angles[1]), 1); };
  const Id signs = b.constant(
      Constant::of(std::vector{-1.0F, 1.0F}).reshaped(is_interleaved ? Shape{2} : Shape{2, 1}));
  const Id own = paired(b.slice(heads, 3, 0, 2 * pairs), 2);
  const Id partners = b.map("multiply", {b.slice(own, is_interleaved ? 4 : 3, 1, 2, -1), signs});
  const Id turned = b.map("add", {b.map("multiply", {own, for_all_heads(cosines)}),
                                  b.map("multiply", {partners, for_all_heads(sines)})});
  return b.concat({join_with_next(b, b.narrow(turned, b.dtype(heads)), 3),
                   b.slice(heads, 3, 2 * pairs, shape[3] - 2 * pairs)},
                  3);
}

}  // namespace sporkle::model
