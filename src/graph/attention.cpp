#include "graph/attention.hpp"

#include <algorithm>
#include <cmath>

#include "graph/view.hpp"

namespace sporkle::model {
namespace {

using MaskKind = attention::Mask::Kind;

Id is_within_window(Builder& b, const AppliedMask& window, const Dim& keys) {
  const Id ahead = b.map("subtract", {b.iota(keys), window.operand});
  const Id nearest =
      b.map("clip", {ahead, b.integer(-std::int64_t{window.mask.before}, DType::int32),
                     b.integer(window.mask.after, DType::int32)});
  return b.map("equal", {ahead, nearest}, DType::boolean);
}

// [..., M, K] times [..., K, N], whose other axes are broadcast.
Id broadcast_product(Builder& b, Id left, Id right) {
  const Dims first = b.shape(left);
  const Dims second = b.shape(right);
  const Dims batch =
      broadcast_shapes({first.begin(), first.end() - 2}, {second.begin(), second.end() - 2});
  const auto whole = [&](Id x, const Dims& own) {
    Dims shape = batch;
    shape.insert(shape.end(), own.end() - 2, own.end());
    return b.expand(x, shape);
  };
  return b.multiply(whole(left, first), whole(right, second));
}

// Joins neighbours that both add, until a kernel can take them all.
void join_masks(Builder& b, std::vector<AppliedMask>& masks, const Dim& keys) {
  const auto both_add = [](const AppliedMask& first, const AppliedMask& second) {
    return first.mask.kind != MaskKind::replacement && second.mask.kind != MaskKind::replacement;
  };
  while (masks.size() > attention::kMostMasks) {
    const auto pair = std::ranges::adjacent_find(masks, both_add);
    if (pair == masks.end()) return;
    const Id zero = b.reshape(b.scalar(0), Dims(b.rank(pair->operand), 1));
    *pair = {{.kind = MaskKind::bias}, masked_scores(b, zero, {pair, 2}, keys)};
    masks.erase(pair + 1);
  }
}

}  // namespace

Id masked_scores(Builder& b, Id scores, std::span<const AppliedMask> masks, const Dim& keys) {
  for (const AppliedMask& each : masks) {
    const auto& [mask, operand] = each;
    if (mask.kind == MaskKind::bias) {
      scores = b.map("add", {scores, operand});
      continue;
    }
    const bool is_window = mask.kind == MaskKind::window;
    const bool replaces = mask.kind == MaskKind::replacement;
    std::vector arguments{is_window ? is_within_window(b, each, keys) : operand,
                          replaces ? scores : b.scalar(0), b.scalar(mask.fill)};
    if (mask.hides_if) std::swap(arguments[1], arguments[2]);
    const Id chosen = b.map("choose", arguments, replaces ? b.dtype(scores) : DType::float32);
    scores = replaces ? chosen : b.map("add", {scores, chosen});
  }
  return scores;
}

Id zero_blind_rows(Builder& b, Id x, std::span<const AppliedMask> masks, const Dim& keys) {
  if (masks.empty()) return x;
  const Id penalties = masked_scores(b, b.reshape(b.scalar(0), {1}), masks, keys);
  const Id best = b.reduce(penalties, {{b.rank(penalties) - 1}, Reduce::Combining::largest});
  const Id is_blind = b.map("equal", {best, b.scalar(-HUGE_VALF)}, DType::boolean);
  return b.map("choose", {is_blind, b.scalar(0), x},
               b.dtype(x) == DType::float64 ? DType::float64 : DType::float32);
}

Id Attention::decompose(Builder& b, const std::vector<Id>& inputs) const {
  const std::size_t last = b.rank(inputs[attention::kKeys]) - 1;
  const Dim keys = b.shape(inputs[attention::kKeys])[last - 1];
  Axes transposed = row_major(last + 1);
  std::swap(transposed[last - 1], transposed[last]);
  std::vector<AppliedMask> applied;
  applied.reserve(masks.size());
  for (const attention::Mask& mask : masks)
    applied.push_back({mask, inputs[attention::kMasks + applied.size()]});

  const Id scores =
      broadcast_product(b, b.map("multiply", {inputs[attention::kQueries], b.scalar(scale)}),
                        b.transpose(inputs[attention::kKeys], transposed));
  Id weights = b.softmax(masked_scores(b, scores, applied, keys), {.axes = {last}});
  if (guard == attention::Guard::nan_rows) {
    const Id is_nan = b.map("differs", {weights, weights}, DType::boolean);
    weights = b.map("choose", {is_nan, b.scalar(0), weights}, DType::float32);
  }
  const Id mixed = broadcast_product(b, weights, inputs[attention::kValues]);
  return guard == attention::Guard::blind_rows ? zero_blind_rows(b, mixed, applied, keys) : mixed;
}

Id attend(Builder& b, const std::array<Id, 3>& heads, std::vector<AppliedMask> masks, Attention how,
          DType dtype) {
  join_masks(b, masks, b.shape(heads[attention::kKeys]).end()[-2]);
  std::vector<Id> inputs(heads.begin(), heads.end());
  for (const auto& [mask, operand] : masks) {
    const bool is_ready = mask.kind != MaskKind::bias || is_storage(b.dtype(operand));
    how.masks.push_back(mask);
    inputs.push_back(is_ready ? operand : b.cast(operand, DType::float32));
  }
  if (masks.size() > attention::kMostMasks) return b.cast(how.decompose(b, inputs), dtype);
  return b.attention(how, inputs, dtype);
}

Id Builder::attention(const Attention& how, const std::vector<Id>& inputs, DType dtype) {
  Dims result = shape(inputs[attention::kQueries]);
  result.back() = shape(inputs[attention::kValues]).back();
  return emit(how, inputs, result, dtype);
}

}  // namespace sporkle::model
