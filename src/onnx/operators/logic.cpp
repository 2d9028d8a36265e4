// Comparisons, and the operators on truths and on bits.
#include <limits>

#include "onnx/operators/elementwise.hpp"

namespace sporkle::model {
namespace {

// `first` is the input on the function's left.
Operator comparison(std::string_view type, std::string_view function, std::size_t first = 0) {
  const auto lower = [=](Builder& b, const Call& call) {
    return Outputs{compare(b, function, call.input(first), call.input(1 - first))};
  };
  return {.type = type, .lower = lower, .gives = Operator::Gives::stated};
}

Outputs lower_not(Builder& b, const Call& call) {
  return {compare(b, "equal", call.input(0), b.scalar(0))};
}

Outputs lower_where(Builder& b, const Call& call) {
  return {where(b, call.input(0), call.input(1), call.input(2))};
}

Outputs lower_is_nan(Builder& b, const Call& call) {
  const Id x = real_input(b, call);
  return {compare(b, "differs", x, x)};
}

Outputs lower_is_inf(Builder& b, const Call& call) {
  const Id x = real_input(b, call);
  const bool negative = call.integer("detect_negative", 1) != 0;
  const bool positive = call.integer("detect_positive", 1) != 0;
  if (!negative && !positive) return {b.expand(b.integer(0, DType::boolean), b.shape(x))};
  constexpr float kInfinite = std::numeric_limits<float>::infinity();
  return {compare(b, "equal", negative && positive ? b.map("abs", {x}) : x,
                  b.scalar(positive ? kInfinite : -kInfinite))};
}

Outputs on_bits(Builder& b, const Call& call, std::string_view function) {
  integer_input(b, call);
  return {b.map(function, two_inputs(call))};
}

Operator::Lower bitwise(std::string_view function) {
  return [=](Builder& b, const Call& call) { return on_bits(b, call, function); };
}

Outputs lower_bitwise_not(Builder& b, const Call& call) {
  const Id x = integer_input(b, call);
  return {b.map("bit_xor", {x, b.integer(-1, b.dtype(x))})};
}

Outputs lower_bit_shift(Builder& b, const Call& call) {
  const std::string direction = call.text("direction", "");
  if (direction.empty()) fail("the attribute direction is missing");
  return on_bits(b, call, direction == "LEFT" ? "shift_left" : "shift_right");
}

}  // namespace

Family logic_operators() {
  using enum Operator::Gives;
  return {
      {"Where", lower_where, "", second_input},
      comparison("Equal", "equal"),
      comparison("Less", "less"),
      comparison("Greater", "less", 1),
      comparison("LessOrEqual", "at_most"),
      comparison("GreaterOrEqual", "at_most", 1),
      comparison("And", "minimum"),
      comparison("Or", "maximum"),
      comparison("Xor", "differs"),
      {"Not", lower_not, "", stated},
      {"IsNaN", lower_is_nan, "", stated},
      {"IsInf", lower_is_inf, "detect_negative detect_positive", stated},
      {"BitwiseAnd", bitwise("bit_and")},
      {"BitwiseOr", bitwise("bit_or")},
      {"BitwiseXor", bitwise("bit_xor")},
      {"BitwiseNot", lower_bitwise_not},
      {"BitShift", lower_bit_shift, "direction=LEFT|RIGHT"},
  };
}  // NOLINT(*-cplusplus.NewDeleteLeaks): the analyser loses track of std::function.

}  // namespace sporkle::model
