// The expressions behind a graph's Dims. Each is a symbol, a polynomial or a call, and is stored
// once, after those that it reads. The list is thus a tape that one pass evaluates.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/pinned.hpp"
#include "graph/dim.hpp"

namespace sporkle::model {

/// A graph's symbols, the expressions over them, and its guards. A guard is a range that an
/// expression must stay in.
class Symbols : Pinned {
 public:
  struct Range {
    std::int64_t least = INT64_MIN;
    std::int64_t most = INT64_MAX;
  };
  /// From each product of symbols and calls, as their sorted places, to its coefficient.
  using Polynomial = std::map<std::vector<std::size_t>, std::int64_t>;

  Dim add_symbol(std::int64_t hint, Range range);

  /// Takes a value for each symbol, in the order of their making. Empty if a guard fails.
  [[nodiscard]] std::optional<SizeValues> evaluate(std::span<const std::int64_t> symbols) const;

  /// Those of the call for which the graph was made.
  [[nodiscard]] SizeValues at_hints() const { return SizeValues(hints_); }

  /// Lets tensors whose sizes vary have more elements than a device could index.
  void lift_limits() { are_limits_lifted_ = true; }
  static bool has_no_limit(const Dim& count) {
    return count.symbols_ != nullptr && count.symbols_->are_limits_lifted_;
  }

  // The rest is what Dim's functions are made of.

  /// The oldest expression, or the constant, that guards have made equal to it.
  static Dim canonical(Dim dim);
  static Range range_of(const Dim& dim);
  /// Empty if it would overflow, or be very long. So are the next two.
  static std::optional<Polynomial> expand(const Dim& dim);
  static std::optional<Polynomial> add(Polynomial sum, const Polynomial& a, const Polynomial& b);
  /// The polynomial is over the symbols of `a` and `b`.
  static std::optional<Dim> intern(const Polynomial& polynomial, const Dim& a, const Dim& b);
  static Dim call(const std::string& name, const Dims& arguments, const SizeFunction& function,
                  Range range);

  static void restrict(const Dim& dim, Range range);
  /// For two that a guard keeps equal.
  static void unite(const Dim& a, const Dim& b);

 private:
  /// A symbol has neither terms nor a function.
  struct Expression {
    Range range;
    Polynomial terms{};
    SizeFunction function{};
    Dims arguments{};
    std::optional<Dim> equal{};  ///< An older expression.
  };

  Dim append(Expression expression, std::int64_t hint);
  [[nodiscard]] Range bounds_of(const Polynomial& polynomial) const;

  std::vector<Expression> tape_;
  Shape hints_;
  bool are_limits_lifted_ = false;
  std::map<Polynomial, std::size_t> polynomials_;
  std::map<std::string, std::size_t> calls_;
};

}  // namespace sporkle::model
