#include "graph/dim.hpp"

#include <algorithm>
#include <iterator>

#include "core/shape.hpp"
#include "graph/symbols.hpp"

namespace sporkle::model {
namespace {

using Polynomial = Symbols::Polynomial;

// a + b * c. What no polynomial can hold becomes a constant.
Dim multiply_add(const Dim& a, const Dim& b, const Dim& c) {
  if (!a.is_constant() || !b.is_constant() || !c.is_constant()) {
    const auto addend = Symbols::expand(a);
    const auto left = Symbols::expand(b);
    const auto right = Symbols::expand(c);
    const auto sum = addend && left && right ? Symbols::add(*addend, *left, *right) : std::nullopt;
    if (const auto dim = sum ? Symbols::intern(*sum, a.is_constant() ? b : a, c) : std::nullopt)
      return *dim;
  }
  const auto word = [](const Dim& dim) { return static_cast<std::uint64_t>(guard_value(dim)); };
  return static_cast<std::int64_t>(word(a) + (word(b) * word(c)));
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t b, std::int64_t /*unused*/ = 0) {
  return b > 0 ? (a / b) - (a % b < 0 ? 1 : 0) : 0;
}

bool is_at_most(const Dim& a, const Dim& b) {
  return a.most() <= b.least() || (!a.is_constant() && !b.is_constant() && (a - b).most() <= 0);
}

// The term of the highest degree, in an order that multiplying keeps.
Polynomial::const_iterator leading_term(const Polynomial& polynomial) {
  return std::ranges::max_element(polynomial, [](const auto& a, const auto& b) {
    return a.first.size() != b.first.size() ? a.first.size() < b.first.size() : a.first > b.first;
  });
}

}  // namespace

std::int64_t Dim::least() const {
  return Symbols::range_of(*this).least;
}

std::int64_t Dim::most() const {
  return Symbols::range_of(*this).most;
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.hint_ != b.hint_) return false;
  const Dim left = Symbols::canonical(a);
  const Dim right = Symbols::canonical(b);
  if (left.symbols_ == right.symbols_ && left.index_ == right.index_) return true;
  const auto terms = Symbols::expand(left);
  return terms && terms == Symbols::expand(right);
}

Dim operator+(const Dim& a, const Dim& b) {
  return b == 0 ? a : multiply_add(a, b, 1);
}

Dim operator-(const Dim& a, const Dim& b) {
  return b == 0 ? a : multiply_add(a, b, -1);
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  return b == 1 ? a : multiply_add(0, a, b);
}

// By long division.
std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  if (a.hint() % b.hint() != 0) return std::nullopt;
  if (a.is_constant() && b.is_constant()) return a.hint() / b.hint();
  if (a == b) return 1;
  std::optional<Polynomial> rest = Symbols::expand(a);
  const std::optional<Polynomial> divisor = Symbols::expand(b);
  if (!divisor) return std::nullopt;
  const auto& [factors, coefficient] = *leading_term(*divisor);
  constexpr std::size_t kMostSteps = 64;
  Polynomial quotient;
  while (rest && !rest->empty() && quotient.size() < kMostSteps) {
    const auto [own_factors, own_coefficient] = *leading_term(*rest);
    if (own_coefficient % coefficient != 0 || !std::ranges::includes(own_factors, factors))
      return std::nullopt;
    std::vector<std::size_t> others;
    std::ranges::set_difference(own_factors, factors, std::back_inserter(others));
    quotient[others] = own_coefficient / coefficient;
    rest = Symbols::add(std::move(*rest), {{others, -own_coefficient / coefficient}}, *divisor);
  }
  return rest && rest->empty() ? Symbols::intern(quotient, a, b) : std::nullopt;
}

// With a constant divisor, whole multiples of it are taken out, so that (h + 1) / 2 and
// (h - 1) / 2 + 1 are one expression.
Dim operator/(const Dim& a, const Dim& b) {
  Symbols::restrict(b, {.least = 1});
  if (const std::optional<Dim> exact = exact_quotient(a, b)) return *exact;
  std::optional<Polynomial> multiples = b.is_constant() ? Symbols::expand(a) : std::nullopt;
  if (!multiples)
    return Symbols::call("/", {a, b}, floor_quotient, {.least = a.least() >= 0 ? 0 : INT64_MIN});
  for (auto& [factors, coefficient] : *multiples) {
    const bool is_taken = factors.empty() || coefficient % b.hint() == 0;
    coefficient = is_taken ? floor_quotient(coefficient, b.hint()) : 0;
  }
  std::erase_if(*multiples, [](const auto& term) { return term.second == 0; });
  const Dim whole = Symbols::intern(*multiples, a, b).value_or(0);
  const Dim rest = a - (whole * b);
  return whole + Symbols::call("/", {rest, b}, floor_quotient,
                               {floor_quotient(rest.least(), b.hint()),
                                floor_quotient(rest.most(), b.hint())});
}

Dim divide_up(const Dim& a, const Dim& b) {
  return (a + b - 1) / b;
}

Dim min(const Dim& a, const Dim& b) {
  if (is_at_most(a, b)) return a;
  if (is_at_most(b, a)) return b;
  return Symbols::call("min", {a, b}, [](auto x, auto y, auto) { return std::min(x, y); },
                       {std::min(a.least(), b.least()), std::min(a.most(), b.most())});
}

Dim max(const Dim& a, const Dim& b) {
  if (is_at_most(a, b)) return b;
  if (is_at_most(b, a)) return a;
  return Symbols::call("max", {a, b}, [](auto x, auto y, auto) { return std::max(x, y); },
                       {std::max(a.least(), b.least()), std::max(a.most(), b.most())});
}

Dim opaque(const std::string& name, const Dims& arguments, const SizeFunction& function) {
  return Symbols::call(name, arguments, function, {});
}

bool guard_less(const Dim& a, const Dim& b) {
  using Range = Symbols::Range;
  const bool is_less = a.hint() < b.hint();
  if (b.is_constant()) {
    Symbols::restrict(a, is_less ? Range{.most = b.hint() - 1} : Range{.least = b.hint()});
  } else if (a.is_constant()) {
    Symbols::restrict(b, is_less ? Range{.least = a.hint() + 1} : Range{.most = a.hint()});
  } else {
    Symbols::restrict(a - b, is_less ? Range{.most = -1} : Range{.least = 0});
  }
  return is_less;
}

bool guard_equal(const Dim& a, const Dim& b) {
  if (a.hint() != b.hint()) return !(a.hint() < b.hint() ? guard_less(a, b) : guard_less(b, a));
  if (!a.is_constant() && !b.is_constant()) guard_value(a - b);
  Symbols::unite(a, b);
  return true;
}

bool guard_equal(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return guard_equal(x, y); });
}

bool guard_within(const Dim& value, std::int64_t least, std::int64_t most) {
  return !guard_less(value, least) && !guard_less(most, value);
}

std::int64_t guard_value(const Dim& value) {
  Symbols::restrict(value, {value.hint(), value.hint()});
  return value.hint();
}

Shape guard_values(const Dims& values) {
  std::ranges::for_each(values, guard_value);
  return hints_of(values);
}

Dims dims_of(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

Shape hints_of(const Dims& dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::hint);
  return shape;
}

bool are_constant(const Dims& dims) {
  return std::ranges::all_of(dims, &Dim::is_constant);
}

Dim product_of(const Dims& dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product = product * dim;
  return product;
}

std::string format_dims(const Dims& dims) {
  return format_shape(hints_of(dims));
}

Shape SizeValues::operator()(const Dims& dims) const {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), [this](const Dim& dim) { return (*this)(dim); });
  return shape;
}

}  // namespace sporkle::model
