// Sizes that may vary from call to call, so that one graph serves them all.
//
// A Dim knows its value in the call for which the graph was made: its hint. An optimisation asks
// only what is provable, and so never rests on a coincidence of the hints. What lowering must
// decide, it decides by the hints through a `guard_` function, after which the graph serves only
// the calls that would be decided the same way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sporkle/types.hpp"

namespace sporkle::model {

class Symbols;

/// A constant, or an expression over the symbols of one graph. Arithmetic and guards change those
/// Symbols, and so must be over before a graph is shared between threads.
class Dim {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a Dim.
  Dim(std::int64_t value = 0) : hint_(value) {}

  [[nodiscard]] std::int64_t hint() const { return hint_; }
  [[nodiscard]] bool is_constant() const { return symbols_ == nullptr || least() == most(); }
  /// These bound it in every call that the graph serves.
  [[nodiscard]] std::int64_t least() const;
  [[nodiscard]] std::int64_t most() const;

  /// Whether the two are provably equal. So `!=` says only that they may differ.
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend class Symbols;
  friend class SizeValues;

  Dim(std::int64_t hint, Symbols* symbols, std::size_t index)
      : hint_(hint), symbols_(symbols), index_(index) {}

  std::int64_t hint_;
  Symbols* symbols_ = nullptr;
  std::size_t index_ = 0;
};

using Dims = std::vector<Dim>;

/// These wrap as 64-bit integers do.
Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
/// Rounds down. The divisor's hint must be positive.
Dim operator/(const Dim& a, const Dim& b);
Dim divide_up(const Dim& a, const Dim& b);
/// Empty unless it provably leaves no remainder. The divisor must not be zero.
std::optional<Dim> exact_quotient(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

/// Any other function of up to three sizes, of which nothing is provable but that equal names and
/// arguments give equal results. It must be defined for all arguments.
using SizeFunction = std::function<std::int64_t(std::int64_t, std::int64_t, std::int64_t)>;
Dim opaque(const std::string& name, const Dims& arguments, const SizeFunction& function);

bool guard_less(const Dim& a, const Dim& b);
/// If it is true, the two are provably equal from then on.
bool guard_equal(const Dim& a, const Dim& b);
bool guard_equal(const Dims& a, const Dims& b);
bool guard_within(const Dim& value, std::int64_t least, std::int64_t most);
/// Makes it a constant, at the price of another graph for each other value.
std::int64_t guard_value(const Dim& value);
Shape guard_values(const Dims& values);

Dims dims_of(const Shape& shape);
Shape hints_of(const Dims& dims);
bool are_constant(const Dims& dims);
Dim product_of(const Dims& dims);
/// By their hints.
std::string format_dims(const Dims& dims);

/// The value of each of a graph's Dims in one call.
class SizeValues {
 public:
  explicit SizeValues(Shape values = {}) : values_(std::move(values)) {}

  std::int64_t operator()(const Dim& dim) const {
    return dim.symbols_ != nullptr ? values_[dim.index_] : dim.hint_;
  }
  Shape operator()(const Dims& dims) const;

 private:
  Shape values_;
};

}  // namespace sporkle::model
