#include "compiler/ir/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/error.hpp"

namespace sporkle::compiler::ir {
namespace {

template <class T>
T power_by_squaring(T base, std::int64_t exponent) {
  T result = 1;
  for (auto rest = exponent < 0 ? -static_cast<std::uint64_t>(exponent) : exponent; rest != 0;
       rest /= 2) {
    if (rest % 2 != 0) result *= base;
    base *= base;
  }
  return result;
}

template <class Signed>
std::int64_t compute_integer(Op op, Signed a, std::int64_t other) {
  using Unsigned = std::make_unsigned_t<Signed>;
  constexpr int kBits = std::numeric_limits<Unsigned>::digits;
  const auto b = static_cast<Signed>(other);
  const auto x = static_cast<Unsigned>(a);
  const auto y = static_cast<Unsigned>(b);
  const auto wrapped = [](Unsigned value) { return static_cast<Signed>(value); };
  const bool shifts_out = other < 0 || other >= kBits;
  // clang-format off
  switch (op) {
    case Op::negate:           return wrapped(-x);
    case Op::add:              return wrapped(x + y);
    case Op::subtract:         return wrapped(x - y);
    case Op::multiply:         return wrapped(x * y);
    case Op::divide:           return b == 0 || b == -1 ? wrapped(x * y) : a / b;
    case Op::divide_unsigned:  return b == 0 ? 0 : wrapped(x / y);
    case Op::remainder:        return b == 0 || b == -1 ? 0 : a % b;
    case Op::integer_power:    return other < 0 && a != 1 && a != -1 ? 0 : wrapped(power_by_squaring(x, other));
    case Op::minimum:          return std::min(a, b);
    case Op::maximum:          return std::max(a, b);
    case Op::and_:
    case Op::bit_and:          return a & b;
    case Op::or_:
    case Op::bit_or:           return a | b;
    case Op::bit_xor:          return a ^ b;
    case Op::not_:             return a ^ 1;
    case Op::count_ones:       return std::popcount(x);
    case Op::leading_zeros:    return std::countl_zero(x);
    case Op::shift_left:       return shifts_out ? 0 : wrapped(x << other);
    case Op::shift_right:      return shifts_out ? 0 : wrapped(x >> other);
    case Op::shift_arithmetic: return a >> (shifts_out ? kBits - 1 : other);
    default:                   fail<InternalError>("integers have no operation {}", name_of(op));
  }
  // clang-format on
}

template <class Real>
double compute_real(Op op, Real a, Number other) {
  const auto b = static_cast<Real>(other.real);
  const std::int64_t exponent = other.integer;
  // clang-format off
  switch (op) {
    case Op::negate:        return -a;
    case Op::add:           return a + b;
    case Op::subtract:      return a - b;
    case Op::multiply:      return a * b;
    case Op::divide:        return a / b;
    case Op::remainder:     return std::fmod(a, b);
    case Op::integer_power: return power_by_squaring(exponent < 0 ? 1 / a : a, exponent);
    case Op::minimum:       return std::fmin(a, b);
    case Op::maximum:       return std::fmax(a, b);
    case Op::abs:           return std::abs(a);
    case Op::copysign:      return std::copysign(a, b);
    case Op::floor:         return std::floor(a);
    case Op::trunc:         return std::trunc(a);
    case Op::round:         return std::round(a);
    case Op::sqrt:          return std::sqrt(a);
    case Op::pow:           return std::pow(a, b);
    case Op::exp:           return std::exp(a);
    case Op::log:           return std::log(a);
    case Op::log10:         return std::log10(a);
    case Op::sin:           return std::sin(a);
    case Op::cos:           return std::cos(a);
    case Op::tan:           return std::tan(a);
    case Op::asin:          return std::asin(a);
    case Op::acos:          return std::acos(a);
    case Op::atan:          return std::atan(a);
    case Op::atan2:         return std::atan2(a, b);
    case Op::sinh:          return std::sinh(a);
    case Op::cosh:          return std::cosh(a);
    case Op::tanh:          return std::tanh(a);
    case Op::asinh:         return std::asinh(a);
    case Op::acosh:         return std::acosh(a);
    case Op::atanh:         return std::atanh(a);
    case Op::erf:           return std::erf(a);
    case Op::erfc:          return std::erfc(a);
    case Op::hypot:         return std::hypot(a, b);
    default:                fail<InternalError>("reals have no operation {}", name_of(op));
  }
  // clang-format on
}

template <class T>
Number compare(Op op, T a, T b) {
  const bool holds = (op != Op::less && a == b) || (op != Op::equal && a < b);
  return {.integer = holds ? 1 : 0};
}

}  // namespace

Number compute(Op op, Type type, Number a, Number b) {
  if (op >= Op::equal && op <= Op::less_or_equal)
    return is_real(type) ? compare(op, a.real, b.real) : compare(op, a.integer, b.integer);
  if (type == Type::real32) return {.real = compute_real(op, static_cast<float>(a.real), b)};
  if (type == Type::real64) return {.real = compute_real(op, a.real, b)};
  if (type == Type::int64) return {.integer = compute_integer(op, a.integer, b.integer)};
  return {.integer = compute_integer(op, static_cast<std::int32_t>(a.integer), b.integer)};
}

Number converted(Number value, Type from, Type to) {
  if (to == Type::real32)
    return {.real =
                is_real(from) ? static_cast<float>(value.real) : static_cast<float>(value.integer)};
  if (to == Type::real64)
    return {.real = is_real(from) ? value.real : static_cast<double>(value.integer)};
  if (is_real(from))
    value.integer =
        std::abs(value.real) < 0x1p63 ? static_cast<std::int64_t>(value.real) : INT64_MIN;
  return {.integer = to == Type::int64 ? value.integer : static_cast<std::int32_t>(value.integer)};
}

std::uint64_t to_bits(Number value, Type type) {
  if (type == Type::real32) return std::bit_cast<std::uint32_t>(static_cast<float>(value.real));
  return type == Type::real64 ? std::bit_cast<std::uint64_t>(value.real)
                              : static_cast<std::uint64_t>(value.integer);
}

Number from_bits(std::uint64_t bits, Type type) {
  if (type == Type::logical) return {.integer = bits != 0 ? 1 : 0};
  if (type == Type::real32) return {.real = std::bit_cast<float>(static_cast<std::uint32_t>(bits))};
  if (type == Type::real64) return {.real = std::bit_cast<double>(bits)};
  return converted({.integer = static_cast<std::int64_t>(bits)}, Type::int64, type);
}

}  // namespace sporkle::compiler::ir
