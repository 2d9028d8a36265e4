#include "onnx/operators/heads.hpp"

#include <algorithm>
#include <array>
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

AttentionBuilder::AttentionBuilder(Builder& b, Id queries, Id keys, Id values)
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

void AttentionBuilder::add_bias(Id bias, std::string_view name) {
  within_shape(b_, bias, name, shape_);
  const bool is_ready = wide_ == DType::float32 && is_storage(b_.dtype(bias));
  masks_.push_back({{.kind = attention::Mask::Kind::bias}, is_ready ? bias : b_.cast(bias, wide_)});
}

void AttentionBuilder::hide_unless(Id truth, float penalty) {
  masks_.push_back({{.kind = attention::Mask::Kind::penalty, .fill = penalty},
                    within_shape(b_, truth, "mask", shape_)});
}

Id AttentionBuilder::by_sequence(Id integers) {
  with_shape(b_, with_integers(b_, integers, "lengths"), "lengths", {shape_[0]});
  return b_.reshape(b_.cast(integers, DType::int32), {shape_[0], 1, 1, 1});
}

// The host lists the queries' places, which spares each layer a launch.
Id AttentionBuilder::counted_from(const Dim& offset) {
  const auto make = [](const Shape& sizes) {
    std::vector<Array> tables;
    const auto places =
        tables.emplace_back(Shape{sizes[0], 1}, DType::int32).values<std::int32_t>();
    for (std::int64_t next = sizes[1]; std::int32_t& place : places)
      place = static_cast<std::int32_t>(std::min<std::int64_t>(next++, INT32_MAX));
    return tables;
  };
  return b_.tabulate({{{shape_[2], 1}, DType::int32}}, {shape_[2], offset}, make).front();
}

void AttentionBuilder::add_window(const KeyWindow& window, Id places) {
  const auto reach = [](std::optional<std::int64_t> size) {
    return static_cast<std::int32_t>(std::min<std::int64_t>(size.value_or(INT32_MAX), INT32_MAX));
  };
  masks_.push_back({{.kind = attention::Mask::Kind::window,
                     .before = reach(window.before),
                     .after = reach(window.after)},
                    places});
}

void AttentionBuilder::hide_outside(const KeyWindow& window, const Dim& offset) {
  if (window.before || window.after) add_window(window, counted_from(offset));
}

void AttentionBuilder::hide_outside_each(const KeyWindow& window, Id offsets) {
  if (!window.before && !window.after) return;
  const Id first = by_sequence(offsets);
  add_window(window, shape_[2] == 1 ? first : b_.map("add", {counted_from(0), first}));
}

void AttentionBuilder::hide_from(Id ends) {
  add_window({.after = -1}, by_sequence(ends));
}

Id AttentionBuilder::is_key_before(Id ends) {
  return b_.map("less", {b_.iota(shape_[3]), by_sequence(ends)}, DType::boolean);
}

double AttentionBuilder::scale_or_usual(std::optional<float> scale) {
  return scale ? *scale : 1 / std::sqrt(as_double(guard_value(b_.shape(queries_)[3])));
}

Id AttentionBuilder::result(const Weighting& how) {
  std::array heads{queries_, keys_, values_};
  const auto suits_node = [this](Id x) {
    return is_storage(b_.dtype(x)) && product_of(b_.shape(x)) != 0;
  };
  if (how.softcap > 0 || how.sinks || !std::ranges::all_of(heads, suits_node)) {
    const Id mixed = mix(probabilities(biased(capped(scores(how.scale), how.softcap)), how.sinks));
    return how.zeroes_blind_rows ? zero_blind_rows(mixed) : mixed;
  }
  // The heads' axis becomes two: the groups, and the heads that share a group's keys.
  const Dim groups = b_.shape(keys_)[1];
  const auto grouped = [&](Id x) {
    Dims own = b_.shape(x);
    own.insert(own.begin(), 4 - own.size(), 1);
    const Dim outer = own[1] == 1 ? 1 : groups;
    return b_.reshape(x, {own[0], outer, own[1] / outer, own[2], own[3]});
  };
  std::ranges::transform(heads, heads.begin(), grouped);
  std::vector<AppliedMask> masks = masks_;
  for (AppliedMask& mask : masks) mask.operand = grouped(mask.operand);
  using enum attention::Guard;
  const Attention node{.scale = static_cast<float>(scale_or_usual(how.scale)),
                       .guard = how.zeroes_blind_rows && !masks.empty() ? blind_rows : none};
  return join_with_next(b_, attend(b_, heads, std::move(masks), node, b_.dtype(queries_)), 1);
}

// The rows of all the queries that share a head make one matrix, so that it is not repeated.
Id AttentionBuilder::grouped_product(Id by_query_head, Id by_key_head) {
  const Dim groups = b_.shape(by_key_head)[1];
  const Dims rows{shape_[0], groups, shape_[1] / groups * shape_[2], b_.shape(by_query_head)[3]};
  return b_.reshape(matrix_product(b_, b_.reshape(by_query_head, rows), by_key_head),
                    {shape_[0], shape_[1], shape_[2], b_.shape(by_key_head)[3]});
}

Id AttentionBuilder::scores(std::optional<float> scale) {
  return grouped_product(b_.map("multiply", {queries_, b_.number(scale_or_usual(scale), wide_)}),
                         transposed_matrices(b_, keys_));
}

Id AttentionBuilder::capped(Id scores, float softcap) {
  if (!(softcap > 0)) return scores;
  return times_number(b_, b_.map("tanh", {b_.map("divide", {scores, b_.scalar(softcap)})}),
                      softcap);
}

Id AttentionBuilder::biased(Id scores) {
  return masked_scores(b_, scores, masks_, shape_[3]);
}

Id AttentionBuilder::probabilities(Id scores, std::optional<Id> sinks) {
  if (sinks) {
    const Id column = b_.reshape(b_.cast(*sinks, b_.dtype(scores)), {shape_[1], 1, 1});
    scores = b_.concat({scores, b_.expand(column, {shape_[0], shape_[1], shape_[2], 1})}, 3);
  }
  return b_.slice(apply(b_, "Softmax", {scores}).front(), 3, 0, shape_[3]);
}

Id AttentionBuilder::mix(Id probabilities) {
  return grouped_product(probabilities, values_);
}

Id AttentionBuilder::zero_blind_rows(Id x) {
  return model::zero_blind_rows(b_, x, masks_, shape_[3]);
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
