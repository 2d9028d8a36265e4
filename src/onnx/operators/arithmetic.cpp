// Elementwise arithmetic, and activations.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>

#include "core/elements.hpp"
#include "onnx/operators/elementwise.hpp"

namespace sporkle::model {
namespace {

using Lower = decltype(Operator::lower);

// Of the first input, and then of as many of the attributes alpha and beta as have defaults here.
Lower unary(std::string_view function, std::optional<float> alpha = {},
            std::optional<float> beta = {}) {
  return [=](Builder& b, const Call& call) {
    std::vector arguments{call.input(0)};
    if (alpha) arguments.push_back(b.scalar(call.real("alpha", *alpha)));
    if (beta) arguments.push_back(b.scalar(call.real("beta", *beta)));
    return Outputs{b.map(function, arguments)};
  };
}

Lower binary(std::string_view function) {
  return [=](Builder& b, const Call& call) { return Outputs{b.map(function, two_inputs(call))}; };
}

Outputs lower_sub(Builder& b, const Call& call) {
  const std::vector<Id> inputs = two_inputs(call);
  Id difference = b.map("subtract", inputs);
  if (const auto correction = b.correction_of(inputs[0]))
    difference = b.map("add", {difference, *correction});
  if (const auto correction = b.correction_of(inputs[1]))
    difference = b.map("subtract", {difference, *correction});
  return {difference};
}

Id combine_all(Builder& b, const Call& call, std::string_view function) {
  std::optional<Id> result;
  for (const Id input : call.inputs()) result = result ? b.map(function, {*result, input}) : input;
  return result.value_or(0);
}

Lower variadic(std::string_view function) {
  return [=](Builder& b, const Call& call) { return Outputs{combine_all(b, call, function)}; };
}

Outputs lower_mean(Builder& b, const Call& call) {
  const auto count = static_cast<float>(call.inputs().size());
  return {b.map("divide", {combine_all(b, call, "add"), b.scalar(count)})};
}

bool is_whole_number(const Builder& b, Id x) {
  if (!b.scalar_in(x)) return false;
  const double value = b.known(x).at(0);
  return value == std::trunc(value) && std::abs(value) < 0x1p62;
}

Outputs lower_pow(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Id exponent = call.input(1);
  if (b.scalar_in(exponent) && b.known(exponent).at(0) == 2 && b.rank(exponent) <= b.rank(x))
    return {b.map("multiply", {x, x})};
  if (is_float(b.dtype(x))) return {b.map("power", {x, exponent})};
  // Only float64 is sure to give a whole root, which must not be truncated to the integer below.
  if (is_float(b.dtype(exponent)) && !is_whole_number(b, exponent)) {
    const auto wide = [&](Id id) { return b.cast(id, DType::float64); };
    return {b.cast(b.map("power", {wide(x), wide(exponent)}), b.dtype(x))};
  }
  return {b.map("power", {x, b.cast(exponent, DType::int64)}, b.dtype(x))};
}

Outputs lower_reciprocal(Builder& b, const Call& call) {
  return {b.map("divide", {b.scalar(1), call.input(0)})};
}

// A bound that Clip lacks is the dtype's last finite value, with that sign.
Id absent_bound(Builder& b, Id x, float sign) {
  if (b.dtype(x) == DType::float64) return b.number(sign * DBL_MAX, DType::float64);
  if (b.dtype(x) != DType::float16) return b.scalar(sign * FLT_MAX);
  // Only an infinity is clipped, since a float16 statistic is kept as float32, and may be larger.
  const Id infinity = b.scalar(sign * std::numeric_limits<float>::infinity());
  return b.map("choose", {b.map("equal", {x, infinity}), b.scalar(sign * kLargestHalf), infinity});
}

Id clip_integers(Builder& b, const Call& call, Id x) {
  if (const auto least = call.optional_input(1)) x = b.map("maximum", {x, b.reshape(*least, {})});
  if (const auto most = call.optional_input(2)) x = b.map("minimum", {x, b.reshape(*most, {})});
  return x;
}

Outputs lower_clip(Builder& b, const Call& call) {
  const Id x = call.input(0);
  if (!is_float(b.dtype(x)) && call.opset >= 11) return {clip_integers(b, call, x)};
  const auto bound = [&](std::size_t input, std::string_view name, float sign) {
    if (const std::optional<Id> given = call.optional_input(input)) return b.reshape(*given, {});
    return call.attribute<std::vector<float>>(name) ? b.scalar(call.real(name, 0))
                                                    : absent_bound(b, x, sign);
  };
  return {b.map("clip", {x, bound(1, "min", -1), bound(2, "max", 1)})};
}

Outputs lower_selu(Builder& b, const Call& call) {
  const Id bent = b.map("elu", {call.input(0), b.scalar(call.real("alpha", 1.67326319F))});
  return {b.map("multiply", {bent, b.scalar(call.real("gamma", 1.05070102F))})};
}

Outputs lower_celu(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Id alpha = b.scalar(call.real("alpha", 1));
  const Id below = b.map("multiply", {alpha, b.map("expm1", {b.map("divide", {x, alpha})})});
  return {b.map("add", {b.map("relu", {x}), b.map("minimum", {below, b.scalar(0)})})};
}

Outputs lower_gelu(Builder& b, const Call& call) {
  const bool is_exact = call.text("approximate", "none") == "none";
  return {b.map(is_exact ? "gelu" : "gelu_by_tanh", {call.input(0)})};
}

Outputs lower_swish(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const float alpha = call.real("alpha", 1);
  const Id scaled = alpha == 1 ? x : b.map("multiply", {x, b.scalar(alpha)});
  return {b.map("multiply", {x, b.map("sigmoid", {scaled})})};
}

Outputs lower_mish(Builder& b, const Call& call) {
  const Id x = call.input(0);
  return {b.map("multiply", {x, b.map("tanh", {b.map("softplus", {x})})})};
}

Outputs lower_softsign(Builder& b, const Call& call) {
  const Id x = call.input(0);
  return {b.map("divide", {x, b.map("add", {b.map("abs", {x}), b.scalar(1)})})};
}

Outputs lower_shrink(Builder& b, const Call& call) {
  const Id given = call.input(0);
  const Id x = is_float(b.dtype(given)) ? given : b.cast(given, DType::float64);
  const float limit = call.real("lambd", 0.5);
  const Id bias = b.scalar(call.real("bias", 0));
  const Id lowered = b.map("subtract", {x, bias});
  const auto if_less = [&](Id left, Id right, Id then, Id otherwise) {
    return b.map("choose", {b.map("less", {left, right}, DType::boolean), then, otherwise},
                 b.dtype(lowered));
  };
  return {if_less(x, b.scalar(-limit), b.map("add", {x, bias}),
                  if_less(b.scalar(limit), x, lowered, b.scalar(0)))};
}

// The activation of the first input, times the second.
Lower gated(const Lower& activation) {
  return [=](Builder& b, const Call& call) {
    const std::vector<Id> inputs = two_inputs(call);
    if (!guard_equal(b.shape(inputs[0]), b.shape(inputs[1]))) {
      fail("its inputs must have one shape; got {} and {}", format_dims(b.shape(inputs[0])),
           format_dims(b.shape(inputs[1])));
    }
    return Outputs{b.map("multiply", {activation(b, call).front(), inputs[1]})};
  };
}

Outputs lower_mod(Builder& b, const Call& call) {
  return {b.map(call.integer("fmod", 0) != 0 ? "remainder" : "modulo", two_inputs(call))};
}

}  // namespace

Family arithmetic_operators() {
  return {
      {"Add", binary("add")},
      {"Sub", lower_sub},
      {"Mul", binary("multiply")},
      {"Div", binary("divide")},
      {"Mod", lower_mod, "fmod=0|1"},
      {"Pow", lower_pow},
      {"Sum", variadic("add")},
      {"Max", variadic("maximum")},
      {"Min", variadic("minimum")},
      {"Mean", lower_mean},
      {"Neg", unary("negate")},
      {"Abs", unary("abs")},
      {"Sqrt", unary("sqrt")},
      {"Reciprocal", lower_reciprocal},
      {"Floor", unary("round_down")},
      {"Ceil", unary("round_up")},
      {"Round", unary("round_to_even")},
      {"Clip", lower_clip, "min max"},
      {"Sign", unary("signum")},
      {"Exp", unary("exp")},
      {"Expm1", unary("expm1")},
      {"Log", unary("log")},
      {"Log1p", unary("log1p")},
      {"Sin", unary("sin")},
      {"Cos", unary("cos")},
      {"Tan", unary("tan")},
      {"Asin", unary("asin")},
      {"Acos", unary("acos")},
      {"Atan", unary("atan")},
      {"Sinh", unary("sinh")},
      {"Cosh", unary("cosh")},
      {"Asinh", unary("asinh")},
      {"Acosh", unary("acosh")},
      {"Atanh", unary("atanh")},
      {"Erf", unary("erf")},
      {"Tanh", unary("tanh")},
      {"Relu", unary("relu")},
      {"LeakyRelu", unary("leaky", 0.01F), "alpha"},
      {.type = "PRelu", .lower = binary("leaky"), .first_opset = 7},
      {"ThresholdedRelu", unary("threshold", 1), "alpha"},
      {"Elu", unary("elu", 1), "alpha"},
      {"Selu", lower_selu, "alpha gamma"},
      {"Celu", lower_celu, "alpha"},
      {"Gelu", lower_gelu, "approximate=none|tanh"},
      {"Sigmoid", unary("sigmoid")},
      {"HardSigmoid", unary("hard_sigmoid", 0.2F, 0.5F), "alpha beta"},
      {"HardSwish", unary("hardswish")},
      {"Swish", lower_swish, "alpha"},
      {"Mish", lower_mish},
      {"Softplus", unary("softplus")},
      {"Softsign", lower_softsign},
      {"Shrink", lower_shrink, "bias lambd"},
      {"SwiGLU", gated(lower_swish), "alpha"},
      {"GeGLU", gated(lower_gelu), "approximate=none|tanh"},
  };
}  // NOLINT(*-cplusplus.NewDeleteLeaks): the analyser loses track of std::function.

}  // namespace sporkle::model
