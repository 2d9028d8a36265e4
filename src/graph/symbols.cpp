#include "graph/symbols.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <utility>

#include "core/math.hpp"

namespace sporkle::model {
namespace {

constexpr std::size_t kMostTerms = 256;
constexpr std::size_t kMostFactors = 16;

// Empty if it overflows.
std::optional<std::int64_t> polynomial_value(const Symbols::Polynomial& polynomial,
                                             const Shape& values) {
  std::int64_t sum = 0;
  for (const auto& [factors, coefficient] : polynomial) {
    std::int64_t term = coefficient;
    for (const std::size_t factor : factors) {
      if (__builtin_mul_overflow(term, values[factor], &term)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, term, &sum)) return std::nullopt;
  }
  return sum;
}

}  // namespace

Dim Symbols::append(Expression expression, std::int64_t hint) {
  tape_.push_back(std::move(expression));
  hints_.push_back(hint);
  return canonical({hint, this, tape_.size() - 1});
}

Dim Symbols::add_symbol(std::int64_t hint, Range range) {
  return append({range}, hint);
}

std::optional<SizeValues> Symbols::evaluate(std::span<const std::int64_t> symbols) const {
  Shape values;
  values.reserve(tape_.size());
  for (std::size_t next = 0; const Expression& expression : tape_) {
    std::optional<std::int64_t> value;
    if (expression.function) {
      std::array<std::int64_t, 3> given{};
      std::ranges::transform(expression.arguments, given.begin(), [&](const Dim& argument) {
        return argument.symbols_ != nullptr ? values[argument.index_] : argument.hint_;
      });
      value = expression.function(given[0], given[1], given[2]);
    } else {
      value =
          expression.terms.empty() ? symbols[next++] : polynomial_value(expression.terms, values);
    }
    if (!value || *value < expression.range.least || *value > expression.range.most)
      return std::nullopt;
    values.push_back(*value);
  }
  return SizeValues(std::move(values));
}

Dim Symbols::canonical(Dim dim) {
  while (dim.symbols_ != nullptr) {
    const Expression& expression = dim.symbols_->tape_[dim.index_];
    if (expression.range.least == expression.range.most) return dim.hint_;
    if (!expression.equal) break;
    dim = *expression.equal;
  }
  return dim;
}

Symbols::Range Symbols::range_of(const Dim& dim) {
  const Dim own = canonical(dim);
  return own.symbols_ != nullptr ? own.symbols_->tape_[own.index_].range
                                 : Range{own.hint_, own.hint_};
}

std::optional<Symbols::Polynomial> Symbols::add(Polynomial sum, const Polynomial& a,
                                                const Polynomial& b) {
  for (const auto& [left, left_coefficient] : a) {
    for (const auto& [right, right_coefficient] : b) {
      std::vector<std::size_t> factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      std::int64_t& coefficient = sum[factors];
      std::int64_t term = 0;
      if (__builtin_mul_overflow(left_coefficient, right_coefficient, &term) ||
          __builtin_add_overflow(coefficient, term, &coefficient) || coefficient == INT64_MIN ||
          factors.size() > kMostFactors || sum.size() > kMostTerms)
        return std::nullopt;
      if (coefficient == 0) sum.erase(factors);
    }
  }
  return sum;
}

// A factor that a guard has since made equal to something older is replaced by that.
std::optional<Symbols::Polynomial> Symbols::expand(const Dim& dim) {
  const Dim own = canonical(dim);
  if (own.symbols_ == nullptr) return add({}, {{{}, own.hint_}}, {{{}, 1}});
  Symbols& symbols = *own.symbols_;
  const Polynomial& terms = symbols.tape_[own.index_].terms;
  if (terms.empty()) return Polynomial{{{own.index_}, 1}};
  std::optional<Polynomial> sum = Polynomial();
  for (const auto& [factors, coefficient] : terms) {
    std::optional<Polynomial> term = Polynomial{{{}, 1}};
    for (const std::size_t place : factors) {
      const auto factor = expand({symbols.hints_[place], &symbols, place});
      term = term && factor ? add({}, *term, *factor) : std::nullopt;
    }
    sum = sum && term ? add(std::move(*sum), *term, {{{}, coefficient}}) : std::nullopt;
  }
  return sum;
}

// In doubles, of which only those that are surely exact are kept.
Symbols::Range Symbols::bounds_of(const Polynomial& polynomial) const {
  constexpr double kExact = 0x1p44;
  const auto exact_or = [](double bound, double otherwise) {
    return std::abs(bound) < kExact ? bound : otherwise;
  };
  double least = 0;
  double most = 0;
  for (const auto& [factors, coefficient] : polynomial) {
    double near = as_double(coefficient);
    double far = near;
    for (const std::size_t factor : factors) {
      const Range& range = tape_[factor].range;
      if (range.least < 0) return {};
      near *= as_double(range.least);
      far *= as_double(range.most);
    }
    least += exact_or(std::min(near, far), -HUGE_VAL);
    most += exact_or(std::max(near, far), HUGE_VAL);
  }
  return {std::isfinite(least) ? static_cast<std::int64_t>(least) : INT64_MIN,
          std::isfinite(most) ? static_cast<std::int64_t>(most) : INT64_MAX};
}

std::optional<Dim> Symbols::intern(const Polynomial& polynomial, const Dim& a, const Dim& b) {
  if (polynomial.empty()) return Dim(0);
  const auto& [factors, coefficient] = *polynomial.begin();
  if (polynomial.size() == 1 && factors.empty()) return Dim(coefficient);
  Symbols& symbols = *(a.symbols_ != nullptr ? a : b).symbols_;
  const std::optional<std::int64_t> hint = polynomial_value(polynomial, symbols.hints_);
  if (!hint) return std::nullopt;
  if (polynomial.size() == 1 && factors.size() == 1 && coefficient == 1)
    return canonical({*hint, &symbols, factors.front()});
  const auto [known, is_new] = symbols.polynomials_.emplace(polynomial, symbols.tape_.size());
  return is_new ? symbols.append({symbols.bounds_of(polynomial), polynomial}, *hint)
                : canonical({*hint, &symbols, known->second});
}

Dim Symbols::call(const std::string& name, const Dims& arguments, const SizeFunction& function,
                  Range range) {
  std::array<std::int64_t, 3> given{};
  std::ranges::transform(arguments, given.begin(), &Dim::hint);
  const std::int64_t hint = function(given[0], given[1], given[2]);
  if (are_constant(arguments)) return hint;
  Symbols* symbols = nullptr;
  std::string key = name;
  for (const Dim& argument : arguments) {
    const Dim own = canonical(argument);
    if (own.symbols_ != nullptr) symbols = own.symbols_;
    key +=
        own.symbols_ != nullptr ? fmt::format(" #{}", own.index_) : fmt::format(" {}", own.hint_);
  }
  if (symbols == nullptr) return hint;
  const auto [known, is_new] = symbols->calls_.emplace(key, symbols->tape_.size());
  return is_new ? symbols->append({range, {}, function, arguments}, hint)
                : canonical({hint, symbols, known->second});
}

void Symbols::restrict(const Dim& dim, Range range) {
  const Dim own = canonical(dim);
  if (own.symbols_ == nullptr) return;
  Range& known = own.symbols_->tape_[own.index_].range;
  known = {std::max(known.least, range.least), std::min(known.most, range.most)};
}

void Symbols::unite(const Dim& a, const Dim& b) {
  Dim older = canonical(a);
  Dim newer = canonical(b);
  if (older.index_ > newer.index_) std::swap(older, newer);
  const Range range = range_of(newer);
  restrict(newer, range_of(older));
  restrict(older, range);
  if (older.symbols_ != nullptr && newer.symbols_ != nullptr && older.index_ != newer.index_)
    newer.symbols_->tape_[newer.index_].equal = older;
}

}  // namespace sporkle::model
