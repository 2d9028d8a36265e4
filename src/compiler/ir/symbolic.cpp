#include "compiler/ir/symbolic.hpp"

#include <bit>
#include <utility>

#include "compiler/ir/arithmetic.hpp"

namespace sporkle::compiler::ir {
namespace {

// The quotient, where the terms that the divisor does not divide add up to less than it.
std::optional<Linear> exact_quotient(const Linear& a, const Linear& divisor, const Facts& facts) {
  if (!divisor.is_constant() || divisor.constant <= 0 || !facts.implies(a)) return std::nullopt;
  const Wide by = divisor.constant;
  Linear quotient;
  for (const auto& [unknown, factor] : a.terms) {
    if (factor % by == 0) quotient.terms.emplace_back(unknown, factor / by);
  }
  const Interval rest = facts.range(a - (quotient * by));
  quotient.constant = floor_quotient(rest.low, by);
  if (floor_quotient(rest.high, by) != quotient.constant) return std::nullopt;
  return quotient;
}

Interval within(Type type, Interval range) {
  const auto [least, most] = values_of(type);
  return {std::clamp(range.low, least, most), std::clamp(range.high, least, most)};
}

template <class Function>
Interval at_corners(Interval a, Interval b, Function function) {
  const auto [low, high] = std::minmax({function(a.low, b.low), function(a.low, b.high),
                                        function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

std::optional<Interval> range_of_bits(Op op, Type type, Interval a, Interval b) {
  if (op == Op::bit_and && (a.low >= 0 || b.low >= 0))
    return Interval{0, std::min(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high)};
  if ((op == Op::bit_or || op == Op::bit_xor) && a.low >= 0 && b.low >= 0) {
    const auto larger = static_cast<std::uint64_t>(std::max(a.high, b.high));
    return Interval{0, (Wide{1} << std::bit_width(larger)) - 1};
  }
  if ((op == Op::shift_right || op == Op::shift_arithmetic) && a.low >= 0)
    return Interval{0, a.high};
  if (op == Op::shift_right && b.low > 0 && b.low < bits_of(type))
    return Interval{0, (Wide{1} << (bits_of(type) - b.low)) - 1};
  return std::nullopt;
}

// As if nothing wrapped.
std::optional<Interval> range_of_result(Op op, Type type, Interval a, Interval b) {
  if (op == Op::multiply) return at_corners(a, b, std::multiplies());
  if (op == Op::minimum) return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
  if (op == Op::maximum) return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
  if ((op == Op::divide || (op == Op::divide_unsigned && a.low >= 0)) && b.low > 0 && b.high > 0)
    return at_corners(a, b, std::divides());
  if (op != Op::remainder) return range_of_bits(op, type, a, b);
  const Wide most = std::max<Wide>({absolute(b.low), absolute(b.high), 1}) - 1;
  return Interval{std::clamp<Wide>(a.low, -most, 0), std::clamp<Wide>(a.high, 0, most)};
}

// Turns a shift or a mask into the arithmetic that it stands for.
std::pair<Op, Linear> as_arithmetic(Op op, Type type, const Linear& a, const Linear& b,
                                    const Facts& facts) {
  if (!b.is_constant() || b.constant < 0) return {op, b};
  const bool is_short = b.constant < bits_of(type) - 1;
  if (op == Op::shift_left && is_short) return {Op::multiply, Wide{1} << b.constant};
  if ((op == Op::shift_right || op == Op::shift_arithmetic) && is_short && facts.implies(a))
    return {Op::divide, Wide{1} << b.constant};
  if (op == Op::bit_and && (b.constant & (b.constant + 1)) == 0 &&
      b.constant < values_of(type).high && facts.implies(a))
    return {Op::remainder, b + 1};
  return {op, b};
}

}  // namespace

Interval values_of(Type type) {
  const Wide half = Wide{1} << (bits_of(type) - 1);
  return {-half, half - 1};
}

bool may_wrap(Op op, const Linear& a, const Linear& b, const Facts& facts) {
  const auto fits = [&](const auto& range) {
    return values_of(Type::int32)
        .holds(op == Op::multiply ? at_corners(within(Type::int32, range(a)),
                                               within(Type::int32, range(b)), std::multiplies())
                                  : range(op == Op::add ? a + b : a - b));
  };
  return !fits([&](const Linear& sum) { return facts.rough_range(sum); }) &&
         !fits([&](const Linear& sum) { return facts.range(sum); });
}

const Algebra::Name* Algebra::name_of(Unknown unknown) const {
  const auto found = origins_.find(unknown);
  return found != origins_.end() ? found->second : nullptr;
}

Linear Algebra::fresh(Interval range, Facts& facts) {
  if (range.low == range.high) return range.low;
  facts.bound(unknowns_, range);
  return Linear::of(unknowns_++);
}

Linear Algebra::named(Op op, Type type, std::vector<Linear> operands, Interval range, Facts& facts,
                      const Array* array) {
  const auto [name, is_new] = names_.try_emplace({op, type, array, std::move(operands)}, unknowns_);
  if (is_new) origins_[unknowns_++] = &name->first;
  facts.bound(name->second, range);
  return Linear::of(name->second);
}

// As if nothing wrapped.
std::optional<Linear> Algebra::exact(Op op, Type type, const Linear& a, const Linear& b,
                                     Facts& facts) {
  if (op == Op::convert) return a;
  if (op == Op::negate) return a * -1;
  if (op == Op::add) return a + b;
  if (op == Op::subtract) return a - b;
  const auto is_factor = [](const Linear& x) {
    return x.is_constant() && absolute(x.constant) <= INT32_MAX;
  };
  if (op == Op::multiply && is_factor(b)) return a * b.constant;
  if (op == Op::multiply && is_factor(a)) return b * a.constant;
  if (op == Op::divide || op == Op::divide_unsigned) return exact_quotient(a, b, facts);
  if (op == Op::remainder) {
    const std::optional<Linear> quotient = exact_quotient(a, b, facts);
    return quotient ? std::optional(a - (*quotient * b.constant)) : std::nullopt;
  }
  if (op != Op::minimum && op != Op::maximum) return std::nullopt;
  const Wide sign = op == Op::maximum ? 1 : -1;
  if (facts.implies((a - b) * sign)) return a;
  if (facts.implies((b - a) * sign)) return b;
  const Linear chosen = named(op, type, {a, b}, values_of(type), facts);
  facts.assume((chosen - a) * sign);
  facts.assume((chosen - b) * sign);
  return std::nullopt;
}

Linear Algebra::apply(Op op, Type type, const Linear& a, const Linear& b, Facts& facts) {
  const Interval all = values_of(type);
  if (a.is_constant() && b.is_constant() && op != Op::convert)
    return compute(op, type, {static_cast<std::int64_t>(a.constant)},
                   {static_cast<std::int64_t>(b.constant)})
        .integer;
  const auto [plain, other] = as_arithmetic(op, type, a, b, facts);
  if (std::optional<Linear> sum = exact(plain, type, a, other, facts);
      sum && sum->is_modest() &&
      (all.holds(facts.rough_range(*sum)) || all.holds(facts.range(*sum))))
    return std::move(*sum);
  const auto range_of = [&](const Linear& operand) { return within(type, facts.range(operand)); };
  const Interval range = range_of_result(plain, type, range_of(a), range_of(other)).value_or(all);
  return named(plain, type, {a, other}, all.holds(range) ? range : all, facts);
}

}  // namespace sporkle::compiler::ir
