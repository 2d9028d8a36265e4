// Sums of unknown integers, and what a path through a kernel has learnt about them. The arithmetic
// is exact: nothing here wraps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace sporkle::compiler::ir {

__extension__ using Wide = __int128;

/// Both ends are in it.
struct Interval {
  Wide low;
  Wide high;

  [[nodiscard]] bool holds(const Interval& other) const {
    return low <= other.low && other.high <= high;
  }
  [[nodiscard]] Interval hull(const Interval& other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

constexpr Wide absolute(Wide value) {
  return value < 0 ? -value : value;
}

/// Rounds down. The divisor is positive.
constexpr Wide floor_quotient(Wide dividend, Wide divisor) {
  return (dividend / divisor) - (dividend % divisor < 0 ? 1 : 0);
}

/// Unknowns are numbered from zero, and have at most 64 bits.
using Unknown = std::size_t;

struct Linear {
  /// An unknown and its factor, which is not zero.
  using Term = std::pair<Unknown, Wide>;

  Linear(Wide number = 0) : constant(number) {}
  static Linear of(Unknown unknown, Wide factor = 1);

  [[nodiscard]] bool is_constant() const { return terms.empty(); }
  /// Whether it is small enough to be worked with further, so that no Wide overflows.
  [[nodiscard]] bool is_modest() const;

  bool operator==(const Linear&) const = default;
  bool operator<(const Linear& other) const {
    return constant != other.constant ? constant < other.constant : terms < other.terms;
  }

  Wide constant;
  std::vector<Term> terms;  ///< In the order of their unknowns.
};

Linear operator+(const Linear& a, const Linear& b);
Linear operator-(const Linear& a, const Linear& b);
Linear operator*(Linear a, Wide factor);
/// By the sizes of their factors.
std::vector<Linear::Term> smallest_first(std::vector<Linear::Term> terms);

class Facts {
 public:
  /// They contradict each other, so the path is never taken.
  [[nodiscard]] bool is_impossible() const { return is_impossible_; }
  /// About how many steps one question may take.
  [[nodiscard]] std::size_t effort() const { return 1 + (relations_.size() * relations_.size()); }

  void bound(Unknown unknown, Interval range);
  /// Learns that it is not negative.
  void assume(const Linear& sum);
  /// Keeps what holds on the other path too.
  void keep_common(const Facts& other);

  [[nodiscard]] Interval range_of(Unknown unknown) const;
  [[nodiscard]] const std::vector<Linear>& relations() const { return relations_; }
  /// Each term is taken by itself, which is quick.
  [[nodiscard]] Interval rough_range(const Linear& sum) const;
  [[nodiscard]] Interval range(const Linear& sum) const;
  /// Whether it is certain not to be negative.
  [[nodiscard]] bool implies(const Linear& sum) const;

 private:
  [[nodiscard]] Wide least(const Linear& sum, int relations) const;

  std::vector<Interval> ranges_;   // By unknown.
  std::vector<Linear> relations_;  // Between several unknowns. None is negative.
  bool is_impossible_ = false;
};

}  // namespace sporkle::compiler::ir
