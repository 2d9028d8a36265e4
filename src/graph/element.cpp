#include "graph/element.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <optional>

#include "core/elements.hpp"

namespace sporkle::model {

struct HostFunction {
  template <class T>
  using On = T (*)(T, T, T);

  std::string_view name;
  On<double> on_reals;
  On<std::int64_t> on_signed;
  On<std::uint64_t> on_unsigned;
};

namespace {

// Signed integers would overflow where these wrap.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::uint64_t>(value);
  } else {
    return value;
  }
}

template <class T>
bool is_negative(T value) {
  return std::less<T>()(value, 0);
}

template <class T>
T larger(T a, T b) {
  return std::isnan(a) || a > b ? a : b;
}

template <class T>
T smaller(T a, T b) {
  return std::isnan(a) || a < b ? a : b;
}

// As on a device, an integer over zero is zero.
template <class T>
T truncated_quotient(T a, T b) {
  if (std::is_integral_v<T> && b == 0) return 0;
  return std::is_signed_v<T> && b == T(-1) ? static_cast<T>(-wrapping(a)) : a / b;
}

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || (std::is_signed_v<T> && b == T(-1)) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if constexpr (!std::is_integral_v<T>) {
    if (rest == 0) return std::copysign(rest, b);
  }
  return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
}

template <class T>
T raised(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    auto factor = wrapping(is_negative(exponent) ? truncated_quotient<T>(1, base) : base);
    std::uint64_t result = 1;
    for (auto left = wrapping(exponent); left != 0; left /= 2, factor *= factor)
      result *= left % 2 != 0 ? factor : 1;
    return static_cast<T>(result);
  } else {
    return std::pow(base, exponent);
  }
}

template <class T>
T magnitude(T value) {
  return std::signbit(value) ? static_cast<T>(-wrapping(value)) : value;
}

template <class Function>
constexpr HostFunction of_any(std::string_view name, Function /*function*/) {
  constexpr auto kCall = []<class T>(T a, T b, T c) { return static_cast<T>(Function()(a, b, c)); };
  return {name, kCall, kCall, kCall};
}

template <class T>
T signum(T value) {
  if (value == 0 || std::isnan(value)) return value;
  return is_negative(value) ? T(-1) : T(1);
}

// A shift that is negative, or past the width, leaves only the sign.
template <class T>
T shifted_right(T value, T places) {
  if (static_cast<std::uint64_t>(places) < 64) return value >> places;
  return is_negative(value) ? T(-1) : T(0);
}

double logistic(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

double hard_logistic(double x, double slope, double offset) {
  return smaller(larger((slope * x) + offset, 0.0), 1.0);
}

double log_sum_exp(double a, double b) {
  return larger(a, b) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
}

constexpr HostFunction of_reals(std::string_view name, HostFunction::On<double> function) {
  return {name, function, nullptr, nullptr};
}

template <class Function>
constexpr HostFunction of_real(std::string_view name, Function /*function*/) {
  return of_reals(name, [](double x, double, double) { return Function()(x); });
}

template <class Function>
constexpr HostFunction of_bits(std::string_view name, Function /*function*/) {
  constexpr auto kCall = []<class T>(T a, T b, T) { return static_cast<T>(Function()(a, b)); };
  return {name, nullptr, kCall, kCall};
}

constexpr std::array kHostFunctions{
    of_any("add", [](auto a, auto b, auto) { return wrapping(a) + wrapping(b); }),
    of_any("subtract", [](auto a, auto b, auto) { return wrapping(a) - wrapping(b); }),
    of_any("multiply", [](auto a, auto b, auto) { return wrapping(a) * wrapping(b); }),
    of_any("divide", [](auto a, auto b, auto) { return truncated_quotient(a, b); }),
    of_any("remainder", [](auto a, auto b, auto) { return truncated_remainder(a, b); }),
    of_any("modulo", [](auto a, auto b, auto) { return floored_remainder(a, b); }),
    of_any("power", [](auto a, auto b, auto) { return raised(a, b); }),
    of_any("maximum", [](auto a, auto b, auto) { return larger(a, b); }),
    of_any("minimum", [](auto a, auto b, auto) { return smaller(a, b); }),
    of_any("clip", [](auto a, auto least, auto most) { return smaller(larger(a, least), most); }),
    of_any("negate", [](auto a, auto, auto) { return -wrapping(a); }),
    of_any("abs", [](auto a, auto, auto) { return magnitude(a); }),
    of_any("relu", [](auto a, auto, auto) { return larger<decltype(a)>(a, 0); }),
    of_any("equal", [](auto a, auto b, auto) { return a == b; }),
    of_any("less", [](auto a, auto b, auto) { return a < b; }),
    of_any("at_most", [](auto a, auto b, auto) { return a <= b; }),
    of_any("choose", [](auto test, auto a, auto b) { return test != 0 ? a : b; }),
    of_any("differs", [](auto a, auto b, auto) { return a != b; }),
    of_any("signum", [](auto a, auto, auto) { return signum(a); }),
    of_any("leaky",
           [](auto a, auto b, auto) { return wrapping(a) * (is_negative(a) ? wrapping(b) : 1); }),
    of_bits("bit_and", std::bit_and()),
    of_bits("bit_or", std::bit_or()),
    of_bits("bit_xor", std::bit_xor()),
    of_bits("shift_left", [](auto a, auto b) { return wrapping(b) < 64 ? wrapping(a) << b : 0; }),
    of_bits("shift_right", [](auto a, auto b) { return shifted_right(a, b); }),
    of_real("sqrt", [](double x) { return std::sqrt(x); }),
    of_real("exp", [](double x) { return std::exp(x); }),
    of_real("expm1", [](double x) { return std::expm1(x); }),
    of_real("log", [](double x) { return std::log(x); }),
    of_real("log1p", [](double x) { return std::log1p(x); }),
    of_real("sin", [](double x) { return std::sin(x); }),
    of_real("cos", [](double x) { return std::cos(x); }),
    of_real("tan", [](double x) { return std::tan(x); }),
    of_real("asin", [](double x) { return std::asin(x); }),
    of_real("acos", [](double x) { return std::acos(x); }),
    of_real("atan", [](double x) { return std::atan(x); }),
    of_real("sinh", [](double x) { return std::sinh(x); }),
    of_real("cosh", [](double x) { return std::cosh(x); }),
    of_real("tanh", [](double x) { return std::tanh(x); }),
    of_real("asinh", [](double x) { return std::asinh(x); }),
    of_real("acosh", [](double x) { return std::acosh(x); }),
    of_real("atanh", [](double x) { return std::atanh(x); }),
    of_real("erf", [](double x) { return std::erf(x); }),
    of_real("round_down", [](double x) { return std::floor(x); }),
    of_real("round_up", [](double x) { return std::ceil(x); }),
    of_real("round_to_even", [](double x) { return std::nearbyint(x); }),
    of_real("sigmoid", [](double x) { return logistic(x); }),
    of_real("hardswish", [](double x) { return x * hard_logistic(x, 1.0 / 6, 0.5); }),
    of_real("softplus", [](double x) { return log_sum_exp(x, 0); }),
    of_real("gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }),
    of_real("gelu_by_tanh",
            [](double x) {
              return x * logistic(std::sqrt(8 / std::numbers::pi) * (x + (0.044715 * x * x * x)));
            }),
    of_real("silu", [](double x) { return x * logistic(x); }),
    of_reals("hard_sigmoid", hard_logistic),
    of_reals("log_sum_exp", [](double a, double b, double) { return log_sum_exp(a, b); }),
    of_reals("threshold", [](double x, double least, double) { return x <= least ? 0 : x; }),
    of_reals("elu",
             [](double x, double alpha, double) { return x < 0 ? alpha * std::expm1(x) : x; })};

Word apply_to_words(const HostFunction& function, const std::array<Word, 3>& words,
                    const std::array<DType, 3>& dtypes, DType result) {
  const auto in = [&]<class T>(HostFunction::On<T> on, DType common) {
    const auto at = [&](std::size_t index) {
      return std::bit_cast<T>(cast_word(words.at(index), dtypes.at(index), common));
    };
    return cast_word(std::bit_cast<Word>(on(at(0), at(1), at(2))), common, result);
  };
  const bool has_real = is_float(result) || std::ranges::any_of(dtypes, is_float);
  if (function.on_signed == nullptr || (has_real && function.on_reals != nullptr))
    return in(function.on_reals, DType::float64);
  return std::ranges::count(dtypes, DType::uint64) > 0 ? in(function.on_unsigned, DType::uint64)
                                                       : in(function.on_signed, DType::int64);
}

// What keeps a size an expression, of which things can be proved. It takes signed integers.
std::optional<Dim> by_algebra(std::string_view name, const Dim& a, const Dim& b) {
  if (name == "add") return a + b;
  if (name == "subtract") return a - b;
  if (name == "multiply") return a * b;
  if (name == "negate") return 0 - a;
  if (name == "minimum") return min(a, b);
  if (name == "maximum") return max(a, b);
  if (name == "equal" && a == b) return 1;
  if (name == "equal" && (a.most() < b.least() || b.most() < a.least())) return 0;
  const bool divides = name == "divide" || name == "remainder" || name == "modulo";
  if (!divides || guard_less(a, 0) || guard_less(b, 1)) return std::nullopt;
  return name == "divide" ? a / b : a - (a / b * b);
}

bool is_size(DType dtype) {
  return dtype == DType::int64 || dtype == DType::int32;
}

}  // namespace

double real_of(Word word, DType dtype) {
  if (is_float(dtype)) return std::bit_cast<double>(word);
  return dtype == DType::uint64 ? static_cast<double>(static_cast<std::uint64_t>(word))
                                : static_cast<double>(word);
}

Word load_word(const void* elements, DType dtype, std::int64_t index) {
  return visit_dtype(dtype, [&]<class T>(T) -> Word {
    const T element = static_cast<const T*>(elements)[index];
    if constexpr (std::is_integral_v<T>) {
      return dtype == DType::boolean ? Word{element != 0} : static_cast<Word>(element);
    } else {
      return word_of(static_cast<double>(element));
    }
  });
}

void store_word(Array& array, std::int64_t index, Word word) {
  visit_dtype(array.dtype(), [&]<class T>(T) {
    T& element = static_cast<T*>(array.data())[index];
    if constexpr (std::is_integral_v<T>) {
      element = static_cast<T>(word);
    } else {
      element = static_cast<T>(std::bit_cast<double>(word));
    }
  });
}

Word cast_word(Word word, DType from, DType to) {
  if (from == to) return word;
  const double real = real_of(word, from);
  if (to == DType::boolean) return real != 0 ? 1 : 0;
  return visit_dtype(to, [&]<class T>(T) -> Word {
    if constexpr (!std::is_integral_v<T>) {
      return word_of(static_cast<double>(static_cast<T>(real)));
    } else if (!is_float(from)) {
      return static_cast<Word>(static_cast<T>(word));
    } else if (real >= 0x1p63) {
      return static_cast<Word>(
          static_cast<T>(real < 0x1p64 ? static_cast<std::uint64_t>(real) : UINT64_MAX));
    } else {
      return static_cast<Word>(
          static_cast<T>(std::isnan(real) ? 0 : static_cast<Word>(std::max(real, -0x1p63))));
    }
  });
}

Array converted(const ArrayView& values, DType dtype) {
  if (is_float(dtype)) return {values, dtype};
  const Array dense(values);
  Array result(values.shape(), dtype);
  for (std::int64_t index = 0; index < result.size(); ++index) {
    store_word(result, index,
               cast_word(load_word(dense.data(), dense.dtype(), index), dense.dtype(), dtype));
  }
  return result;
}

Array converted_exactly(const ArrayView& values, DType dtype, std::string_view what) {
  Array stored = converted(values, dtype);
  if (is_float(dtype) || dtype == DType::boolean || dtype == values.dtype()) return stored;
  const Array given(values);
  for (std::int64_t index = 0; index < given.size(); ++index) {
    const Word before = load_word(given.data(), given.dtype(), index);
    const Word after = load_word(stored.data(), dtype, index);
    const double value = real_of(before, given.dtype());
    if (value != real_of(after, dtype) || (!is_float(given.dtype()) && before != after))
      fail("{} is {}, which cannot hold {}", what, to_string(dtype), value);
  }
  return stored;
}

Dim cast_element(const Element& element, DType to) {
  const DType from = element.dtype;
  if (element.word.is_constant()) return cast_word(element.word.hint(), from, to);
  if (from == to || (!is_float(from) && to == DType::int64) ||
      (is_size(from) && to == DType::int32 && guard_within(element.word, INT32_MIN, INT32_MAX)))
    return element.word;
  return opaque(fmt::format("{} to {}", to_string(from), to_string(to)), {element.word},
                [from, to](Word word, Word, Word) { return cast_word(word, from, to); });
}

const HostFunction* find_host_function(std::string_view name) {
  const auto* const found = std::ranges::find(kHostFunctions, name, &HostFunction::name);
  return found != kHostFunctions.end() ? found : nullptr;
}

Dim apply_function(const HostFunction& function, const std::vector<Element>& arguments,
                   DType result) {
  std::array<Word, 3> hints{};
  std::array dtypes{DType::int64, DType::int64, DType::int64};
  std::ranges::transform(arguments, hints.begin(), [](const Element& x) { return x.word.hint(); });
  std::ranges::transform(arguments, dtypes.begin(), &Element::dtype);
  if (std::ranges::all_of(arguments, &Dim::is_constant, &Element::word))
    return apply_to_words(function, hints, dtypes, result);

  if (function.name == "choose" && arguments[0].word.is_constant())
    return cast_element(arguments[real_of(hints[0], dtypes[0]) != 0 ? 1 : 2], result);
  if (std::ranges::all_of(dtypes, is_size)) {
    if (const auto size = by_algebra(function.name, arguments.front().word, arguments.back().word))
      return cast_element({*size, DType::int64}, result);
  }
  Dims words(arguments.size());
  std::ranges::transform(arguments, words.begin(), &Element::word);
  return opaque(fmt::format("{} of {} {} {} as {}", function.name, to_string(dtypes[0]),
                            to_string(dtypes[1]), to_string(dtypes[2]), to_string(result)),
                words, [&function, dtypes, result](Word a, Word b, Word c) {
                  return apply_to_words(function, {a, b, c}, dtypes, result);
                });
}

}  // namespace sporkle::model
