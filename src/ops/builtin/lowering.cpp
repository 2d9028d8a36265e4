#include "ops/builtin/lowering.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <utility>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace sporkle::builtin {
namespace {

using Value = WordChain::Value;
using InputKind = MapForm::Input::Kind;

bool is_held_as_real(DType dtype) {
  return (is_float(dtype) && dtype != DType::float64) || dtype == DType::boolean;
}

bool is_signed(DType dtype) {
  return dtype >= DType::int8 && dtype <= DType::int64;
}

/// A value of a chain, by the places of its words. A real has only the low one.
struct Typed {
  DType dtype;
  std::size_t low;
  std::size_t high = 0;
};

class Lowering {
 public:
  std::vector<Value> values;

  Typed input(std::size_t index, const MapForm::Input& input) {
    const bool is_real = is_held_as_real(input.dtype);
    const auto word = [&](std::int32_t which) {
      return add({.kind = Value::Kind::input, .is_real = is_real, .input = index, .word = which});
    };
    if (is_real) return {input.dtype, word(0)};
    const bool is_extended = input.kind == InputKind::array && !is_signed(input.dtype);
    if (is_extended && size_of(input.dtype) < 8) return {input.dtype, word(0), constant(0)};
    return wrapped({input.dtype, word(0), word(1)});
  }

  Typed cast(const Typed& x, DType to) {
    if (x.dtype == to) return x;
    if (to == DType::boolean) return apply("differs", {x, zero(x.dtype)});
    if (is_held_as_real(x.dtype)) {
      if (is_held_as_real(to)) return {to, x.low};
      return both_words(to, to == DType::float64 ? "double_of_real" : "word_of_real", {x.low});
    }
    if (x.dtype == DType::float64) {
      return is_float(to) ? Typed{to, real("real_of_double", {x.low, x.high})}
                          : both_words(to, "word_of_double", {x.low, x.high});
    }
    if (to == DType::float64)
      return both_words(to, "double_of_words", {x.low, x.high, signedness(x)});
    if (!is_float(to)) return wrapped({to, x.low, x.high});
    if (size_of(x.dtype) < 4 || x.dtype == DType::int32) return {to, real("real", {x.low})};
    return {to, real("real_of_words", {x.low, x.high, signedness(x)})};
  }

  Typed apply(std::string_view function, std::vector<Typed> terms) {
    const std::optional<Typed> result = try_to_apply(function, std::move(terms));
    ensure(result.has_value(), "a chain has only the functions that float64 has a form of");
    return engaged(result);
  }

  std::optional<Typed> try_to_apply(std::string_view function, std::vector<Typed> terms) {
    const bool chooses = function == "choose";
    if (chooses && !is_held_as_real(terms[0].dtype)) terms[0] = cast(terms[0], DType::boolean);
    const std::span operands = std::span(terms).subspan(chooses ? 1 : 0);
    const DType dtype = std::ranges::max(operands, {}, rank_in_promotion).dtype;
    if (!is_held_as_real(dtype)) {
      for (Typed& operand : operands) operand = cast(operand, dtype);
      if (const std::optional<Typed> exact = of_words(function, terms)) return exact;
      if (dtype == DType::float64) return of_doubles(function, terms.front());
      if (const auto exact = of_integers(function, terms.front(), terms.back())) return exact;
    }
    std::vector<std::size_t> arguments;
    arguments.reserve(terms.size());
    for (const Typed& term : terms) arguments.push_back(cast(term, DType::float32).low);
    const bool compares =
        function == "equal" || function == "differs" || function == "less" || function == "at_most";
    const bool keeps_truth =
        dtype == DType::boolean && (chooses || function == "minimum" || function == "maximum");
    return Typed{compares || keeps_truth ? DType::boolean : DType::float32,
                 real(function, std::move(arguments))};
  }

 private:
  static std::size_t rank_in_promotion(const Typed& x) {
    if (x.dtype == DType::boolean) return 0;
    return size_of(x.dtype) + (is_float(x.dtype) ? sizeof(std::int64_t) : 0);
  }

  std::size_t add(const Value& value) {
    auto found = std::ranges::find(values, value);
    if (found == values.end()) found = values.insert(found, value);
    return static_cast<std::size_t>(found - values.begin());
  }
  std::size_t constant(std::int32_t number) {
    return add({.kind = Value::Kind::constant, .is_real = false, .word = number});
  }
  std::size_t call(bool is_real, std::string_view function, std::vector<std::size_t> arguments) {
    return add({.kind = Value::Kind::call,
                .is_real = is_real,
                .function = function,
                .arguments = std::move(arguments)});
  }
  std::size_t word(std::string_view function, std::vector<std::size_t> arguments) {
    return call(false, function, std::move(arguments));
  }
  std::size_t real(std::string_view function, std::vector<std::size_t> arguments) {
    return call(true, function, std::move(arguments));
  }

  Typed zero(DType dtype) {
    if (!is_held_as_real(dtype)) return {dtype, constant(0), constant(0)};
    return {dtype, add({.kind = Value::Kind::constant, .is_real = true})};
  }

  // Keeps the bits that its dtype has, and extends them to 64.
  Typed wrapped(Typed x) {
    const auto bits = static_cast<std::int32_t>(8 * size_of(x.dtype));
    if (bits == 64) return x;
    if (bits < 32) {
      x.low = is_signed(x.dtype) ? word("sign_extended", {x.low, constant(32 - bits)})
                                 : word("iand", {x.low, constant((1 << bits) - 1)});
    }
    x.high = is_signed(x.dtype) ? word("sign_word", {x.low}) : constant(0);
    return x;
  }

  std::size_t signedness(const Typed& x) { return constant(is_signed(x.dtype) ? 1 : 0); }
  Typed double_constant(double value) {
    const auto bits = std::bit_cast<std::int64_t>(value);
    return {DType::float64, constant(static_cast<std::int32_t>(bits)),
            constant(static_cast<std::int32_t>(bits >> 32))};
  }

  // Of a function whose last argument asks for one of them.
  Typed both_words(DType dtype, std::string_view function, std::vector<std::size_t> arguments) {
    arguments.push_back(constant(0));
    const std::size_t low = word(function, arguments);
    arguments.back() = constant(1);
    return wrapped({dtype, low, word(function, std::move(arguments))});
  }
  Typed of_pair(std::string_view function, const Typed& a, const Typed& b) {
    return both_words(a.dtype, function, {a.low, a.high, b.low, b.high});
  }
  Typed by_words(std::string_view low, std::string_view high, const Typed& a, const Typed& b) {
    return wrapped(
        {a.dtype, word(low, {a.low, b.low}), word(high, {a.low, a.high, b.low, b.high})});
  }
  Typed bitwise(std::string_view function, const Typed& a, const Typed& b) {
    return wrapped({a.dtype, word(function, {a.low, b.low}), word(function, {a.high, b.high})});
  }

  Typed sum(const Typed& a, const Typed& b) {
    return is_float(a.dtype) ? of_pair("double_sum", a, b) : by_words("low_sum", "high_sum", a, b);
  }
  Typed difference(const Typed& a, const Typed& b) {
    return is_float(a.dtype) ? sum(a, negative(b))
                             : by_words("low_difference", "high_difference", a, b);
  }
  Typed negative(const Typed& a) {
    if (!is_float(a.dtype)) return difference(zero(a.dtype), a);
    return {a.dtype, a.low, word("ieor", {a.high, constant(INT32_MIN)})};
  }
  Typed magnitude(const Typed& a) {
    if (!is_float(a.dtype)) return chosen(less(a, zero(a.dtype)), negative(a), a);
    return {a.dtype, a.low, word("iand", {a.high, constant(INT32_MAX)})};
  }
  Typed product(const Typed& a, const Typed& b) {
    return is_float(a.dtype) ? of_pair("double_product", a, b)
                             : by_words("low_product", "high_product", a, b);
  }
  Typed quotient(const Typed& a, const Typed& b) {
    if (is_float(a.dtype)) return of_pair("double_quotient", a, b);
    return both_words(a.dtype, "quotient_word", {a.low, a.high, b.low, b.high, signedness(a)});
  }
  Typed remainder(const Typed& a, const Typed& b) {
    return chosen(equal(b, zero(b.dtype)), b, difference(a, product(quotient(a, b), b)));
  }
  // With the divisor's sign.
  Typed modulo(const Typed& a, const Typed& b) {
    const Typed none = zero(a.dtype);
    const Typed rest = remainder(a, b);
    const Typed is_opposite = apply("choose", {less(b, none), less(none, rest), less(rest, none)});
    return chosen(is_opposite, sum(rest, b), rest);
  }
  // Only 1 and -1 have a reciprocal that is not zero, and for them just the exponent's last bit
  // counts.
  Typed power(const Typed& base, const Typed& exponent) {
    const Typed one{base.dtype, constant(1), constant(0)};
    const Typed vanishes =
        apply("minimum", {less(exponent, zero(base.dtype)), negation(equal(magnitude(base), one))});
    return chosen(vanishes, zero(base.dtype), of_pair("power_word", base, exponent));
  }

  Typed equal(const Typed& a, const Typed& b) {
    return {DType::boolean, real(is_float(a.dtype) ? "doubles_equal" : "words_equal",
                                 {a.low, a.high, b.low, b.high})};
  }
  Typed less(const Typed& a, const Typed& b) {
    const std::string_view of_integers = is_signed(a.dtype) ? "signed_less" : "unsigned_less";
    return {DType::boolean,
            real(is_float(a.dtype) ? "double_less" : of_integers, {a.low, a.high, b.low, b.high})};
  }
  Typed at_most(const Typed& a, const Typed& b) {
    return is_float(a.dtype) ? apply("maximum", {less(a, b), equal(a, b)}) : negation(less(b, a));
  }
  Typed negation(const Typed& truth) { return apply("equal", {truth, zero(DType::boolean)}); }
  Typed chosen(const Typed& truth, const Typed& a, const Typed& b) {
    return {a.dtype, word("choose_word", {truth.low, a.low, b.low}),
            word("choose_word", {truth.low, a.high, b.high})};
  }
  Typed unless_nan(const Typed& a, const Typed& result) {
    return is_float(a.dtype) ? chosen(equal(a, a), result, a) : result;
  }
  Typed least(const Typed& a, const Typed& b) { return unless_nan(b, chosen(less(b, a), b, a)); }
  Typed largest(const Typed& a, const Typed& b) { return unless_nan(b, chosen(less(a, b), b, a)); }

  // From 2^52 on every float64 is whole, so adding that rounds.
  Typed nearest_whole(const Typed& a) {
    const Typed limit = double_constant(0x1p52);
    Typed whole = difference(sum(magnitude(a), limit), limit);
    whole.high = word("ior", {whole.high, word("iand", {a.high, constant(INT32_MIN)})});
    return chosen(less(magnitude(a), limit), whole, a);
  }
  Typed whole_below(const Typed& a) {
    const Typed whole = nearest_whole(a);
    return chosen(less(a, whole), sum(whole, double_constant(-1)), whole);
  }

  // What both integers and float64 have. These three are empty for other functions.
  std::optional<Typed> of_words(std::string_view function, const std::vector<Typed>& terms) {
    const Typed& a = terms.front();
    const Typed& b = terms.back();
    const Typed none = zero(b.dtype);
    if (function == "add") return sum(a, b);
    if (function == "subtract") return difference(a, b);
    if (function == "multiply") return product(a, b);
    if (function == "divide") return quotient(a, b);
    if (function == "negate") return negative(a);
    if (function == "abs") return magnitude(a);
    if (function == "minimum") return least(a, b);
    if (function == "maximum") return largest(a, b);
    if (function == "relu") return largest(a, none);
    if (function == "clip") return least(largest(a, terms[1]), b);
    if (function == "leaky") return chosen(less(a, none), product(a, b), a);
    if (function == "signum")
      return unless_nan(a, cast(apply("subtract", {less(none, a), less(a, none)}), a.dtype));
    if (function == "choose") return chosen(a, terms[1], b);
    if (function == "equal") return equal(a, b);
    if (function == "differs") return negation(equal(a, b));
    if (function == "less") return less(a, b);
    if (function == "at_most") return at_most(a, b);
    return std::nullopt;
  }

  std::optional<Typed> of_doubles(std::string_view function, const Typed& a) {
    if (function == "round_to_even") return nearest_whole(a);
    if (function == "round_down") return whole_below(a);
    if (function == "round_up") return negative(whole_below(negative(a)));
    return std::nullopt;
  }

  std::optional<Typed> of_integers(std::string_view function, const Typed& a, const Typed& b) {
    if (function == "remainder") return remainder(a, b);
    if (function == "modulo") return modulo(a, b);
    if (function == "power") return power(a, b);
    if (function == "bit_and") return bitwise("iand", a, b);
    if (function == "bit_or") return bitwise("ior", a, b);
    if (function == "bit_xor") return bitwise("ieor", a, b);
    const std::size_t places = word("places_of", {b.low, b.high});
    if (function == "shift_left")
      return both_words(a.dtype, "left_shifted_word", {a.low, a.high, places});
    if (function != "shift_right") return std::nullopt;
    const std::size_t fill = is_signed(a.dtype) ? word("sign_word", {a.high}) : constant(0);
    return both_words(a.dtype, "right_shifted_word", {a.low, a.high, fill, places});
  }
};

void drop_unneeded(std::vector<Value>& values, std::vector<std::size_t>& results) {
  std::vector<bool> is_needed(values.size());
  for (const std::size_t result : results) is_needed[result] = true;
  for (std::size_t index = values.size(); index-- > 0;) {
    if (!is_needed[index]) continue;
    for (const std::size_t argument : values[index].arguments) is_needed[argument] = true;
  }
  std::vector<std::size_t> places;
  std::vector<Value> kept;
  for (Value& value : values) {
    places.push_back(kept.size());
    for (std::size_t& argument : value.arguments) argument = places[argument];
    if (is_needed[places.size() - 1]) kept.push_back(std::move(value));
  }
  for (std::size_t& result : results) result = places[result];
  values = std::move(kept);
}

// A bool is not copied by its bits, since any byte but zero must become one.
bool copies_bits(const MapForm& form) {
  const auto [kind, dtype] = form.inputs.front();
  return form.chain.links.empty() && kind == InputKind::array && dtype == form.output &&
         dtype != DType::boolean;
}

}  // namespace

std::optional<DType> link_dtype(std::string_view function, std::span<const DType> terms) {
  Lowering lowering;
  std::vector<Typed> given;
  for (const DType dtype : terms) given.push_back(lowering.input(0, {InputKind::array, dtype}));
  const std::optional<Typed> result = lowering.try_to_apply(function, std::move(given));
  return result ? std::optional(result->dtype) : std::nullopt;
}

Storage Storage::of(DType dtype) {
  return is_held_as_real(dtype) ? Storage{dtype} : of_bits(dtype);
}

Storage Storage::of_bits(DType dtype) {
  const std::size_t bytes = size_of(dtype);
  if (bytes < 4) return {bytes == 1 ? DType::uint8 : DType::uint16};
  return {DType::int32, static_cast<std::int64_t>(bytes / 4)};
}

bool Storage::holds_reals() const {
  return is_held_as_real(unit);
}

void Storage::require_countable(std::int64_t elements) const {
  if (elements * units > INT32_MAX)
    fail("such a tensor may have at most {} elements; got {}", INT32_MAX / units, elements);
}

bool WordChain::may_be_rough() const {
  static const std::vector<std::string> kSmooth = split(
      "add subtract multiply negate abs maximum minimum relu clip leaky sigmoid silu hard_sigmoid "
      "hardswish softplus elu tanh erf gelu gelu_by_tanh",
      ' ');
  return output.unit == DType::float16 && std::ranges::all_of(values, [](const Value& value) {
           return value.kind != Value::Kind::call ||
                  std::ranges::count(kSmooth, value.function) > 0;
         });
}

WordChain::WordChain(const MapForm& form) : output(Storage::of(form.output)) {
  if (copies_bits(form)) {
    output = Storage::of_bits(form.output);
    inputs = {{InputKind::array, output}};
    for (std::int32_t word = 0; word < output.units; ++word) {
      results.push_back(values.size());
      values.push_back({.kind = Value::Kind::input, .is_real = false, .word = word});
    }
    return;
  }
  Lowering lowering;
  std::vector<Typed> given;
  for (const MapForm::Input& input : form.inputs) {
    given.push_back(lowering.input(inputs.size(), input));
    inputs.push_back({input.kind, Storage::of(input.dtype)});
  }
  std::vector<Typed> linked;
  for (const Chain::Link& link : form.chain.links) {
    std::vector<Typed> terms;
    terms.reserve(link.terms.size());
    for (const auto& [is_link, index] : link.terms)
      terms.push_back((is_link ? linked : given).at(index));
    if (link.function == "bit_cast") {
      linked.push_back({link.dtype, terms.at(0).low, terms.at(0).high});
    } else if (link.function == "cast") {
      linked.push_back(lowering.cast(terms.at(0), link.dtype));
    } else {
      linked.push_back(lowering.apply(link.function, std::move(terms)));
    }
  }
  const Typed result = lowering.cast(linked.empty() ? given.front() : linked.back(), form.output);
  results = {result.low, result.high};
  results.resize(static_cast<std::size_t>(output.units));
  values = std::move(lowering.values);
  drop_unneeded(values, results);
}

}  // namespace sporkle::builtin
