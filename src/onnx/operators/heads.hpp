// What the operators of attention share. Heads are [batch, heads, length, size].
#pragma once

#include <limits>
#include <optional>

#include "graph/attention.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// From [batch, length, heads * size]. `name` is the operator's for `x`.
Id split_heads(Builder& b, Id x, std::string_view name, const Dim& heads);
Id join_heads(Builder& b, Id x);

/// The heads of a cache, if there is one, and then the new ones.
Id after_past(Builder& b, std::optional<Id> past, Id heads, std::string_view name);

/// Which keys a query sees, by their distance from its own place.
struct KeyWindow {
  std::optional<std::int64_t> before{};  ///< Empty is without limit.
  std::optional<std::int64_t> after{};
};

/// Scaled dot-product attention. Several heads of queries may share one of keys and values.
class AttentionBuilder {
 public:
  /// Checks that the shapes agree.
  AttentionBuilder(Builder& b, Id queries, Id keys, Id values);

  /// Of the scores: [batch, heads, queries, keys].
  [[nodiscard]] const Dims& shape() const { return shape_; }

  /// Adds to the scores. It is broadcast.
  void add_bias(Id bias, std::string_view name);
  /// Adds `penalty` where the truth is false.
  void hide_unless(Id truth, float penalty = -std::numeric_limits<float>::infinity());
  /// The first query is at the place `offset` among the keys.
  void hide_outside(const KeyWindow& window, const Dim& offset);
  /// The same with an integer for each sequence.
  void hide_outside_each(const KeyWindow& window, Id offsets);
  /// Hides the keys from each sequence's integer in the list on.
  void hide_from(Id ends);
  /// Whether each key's place is under its sequence's integer in the list.
  Id is_key_before(Id ends);

  /// How the values are weighted. Without a scale, it is the inverse root of a head's size.
  struct Weighting {
    std::optional<float> scale{};
    float softcap = 0;
    std::optional<Id> sinks{};
    bool zeroes_blind_rows = false;
  };
  /// All the stages below, as one Attention node where that can do them.
  Id result(const Weighting& how);

  Id scores(std::optional<float> scale);
  /// Zero is no cap.
  Id capped(Id scores, float softcap);
  Id biased(Id scores);
  /// A sink is one more score for each head, whose share is dropped.
  Id probabilities(Id scores, std::optional<Id> sinks = {});
  /// The values' heads, weighted.
  Id mix(Id probabilities);
  /// Zeros in the rows of the queries whose every key is hidden by an infinite penalty.
  Id zero_blind_rows(Id x);

 private:
  Id grouped_product(Id by_query_head, Id by_key_head);
  Id by_sequence(Id integers);
  Id counted_from(const Dim& offset);
  void add_window(const KeyWindow& window, Id places);
  double scale_or_usual(std::optional<float> scale);

  Builder& b_;
  Id queries_;
  Id keys_;
  Id values_;
  DType wide_;  // Of the scores.
  Dims shape_;
  std::vector<AppliedMask> masks_;
};

/// Rotary position embedding.
struct Rotation {
  /// Of the rows of two tables at the integer `positions`, which are [batch or 1, length].
  static Rotation at(Builder& b, Id cosines, Id sines, Id positions, bool is_interleaved);

  Id cosines;  ///< [batch or 1, length, pairs]
  Id sines;
  bool is_interleaved;  ///< A pair is two neighbours, and not one element of each half.

  /// Turns the first pairs of each head.
  Id operator()(Builder& b, Id heads) const;
};

}  // namespace sporkle::model
