// The convolutions, products and activations that ONNX Runtime's optimiser fuses. They are taken
// apart, and the passes fuse them again.
#include <algorithm>

#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

Id convolution_activation(Builder& b, const Call& call, Id x) {
  const std::string type = call.text("activation", "");
  const auto values =
      call.attribute<std::vector<float>>("activation_params").value_or(std::vector<float>());
  const std::size_t pair = type == "Clip" || type == "HardSigmoid" ? 2 : 0;
  if (const std::size_t count = type == "LeakyRelu" ? 1 : pair; values.size() < count)
    fail("its activation {} takes {} activation_params; got {}", type, count, values.size());
  std::vector arguments{x};
  for (const float value : values) arguments.push_back(b.scalar(value));
  if (type == "LeakyRelu") return b.map("leaky", {x, arguments[1]});
  if (pair > 0)
    return b.map(type == "Clip" ? "clip" : "hard_sigmoid", {x, arguments[1], arguments[2]});
  return type.empty() ? x : apply(b, type, {x}).front();
}

Outputs lower_fused_conv(Builder& b, const Call& call) {
  const Id sums = apply(b, "Conv", {call.input(0), call.input(1), call.optional_input(2)},
                        window_attributes(call))
                      .front();
  const std::optional<Id> residual = call.optional_input(3);
  if (residual) with_shape(b, *residual, "Z", b.shape(sums));
  return {convolution_activation(b, call, plus(b, sums, residual))};
}

Outputs lower_fused_gemm(Builder& b, const Call& call) {
  const Id sums = apply(b, "Gemm", {call.input(0), call.input(1), call.optional_input(2)},
                        {{"alpha", std::vector{call.real("alpha", 1)}},
                         {"beta", std::vector{call.real("beta", 1)}},
                         {"transA", Shape{call.integer("transA", 0)}},
                         {"transB", Shape{call.integer("transB", 0)}}})
                      .front();
  onnx::Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const auto value = call.attribute<std::vector<float>>("activation_" + name))
      parameters.emplace(name, *value);
  }
  const std::string type = call.text("activation", "");
  return type.empty() ? Outputs{sums} : apply(b, type, {sums}, parameters);
}

Outputs lower_fused_matmul(Builder& b, const Call& call) {
  const auto operand = [&](std::size_t input, const std::string& letter) {
    Id x = call.input(input);
    if (call.integer("transBatch" + letter, 0) != 0) {
      if (b.rank(x) < 3)
        fail("its {} has no batch to transpose: {}", letter, format_dims(b.shape(x)));
      Axes order = axes_from(0, b.rank(x));
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      x = b.transpose(x, order);
    }
    return call.integer("trans" + letter, 0) != 0 ? transposed_matrices(b, x) : x;
  };
  const Id left = operand(0, "A");
  return {times_number(b, matrix_product(b, left, operand(1, "B")), call.real("alpha", 1))};
}

Operator::Lower biased_activation(std::string_view function) {
  return [function](Builder& b, const Call& call) {
    const Id x = with_reals(b, call.input(0), "input");
    const std::optional<Id> bias = call.optional_input(1);
    if (bias) within_shape(b, *bias, "bias", b.shape(x));
    return Outputs{b.map(function, {plus(b, x, bias)})};
  };
}

Outputs lower_quick_gelu(Builder& b, const Call& call) {
  return apply(b, "Swish", {call.input(0)}, {{"alpha", std::vector{call.real("alpha", 1.702F)}}});
}

Outputs lower_scaled_silu(Builder& b, const Call& call) {
  const std::optional<Id> given = call.optional_input(1);
  const Id scale = given ? b.reshape(*given, {}) : b.scalar(call.real("alpha", 1));
  return {b.map("silu", {b.map("multiply", {with_reals(b, call.input(0), "X"), scale})})};
}

Outputs lower_gated_add(Builder& b, const Call& call) {
  refuse_input(call, 3, "gate_weight");
  const Dims shape = b.shape(with_reals(b, call.input(0), "X"));
  const Id gated = b.map("multiply", {with_shape(b, call.input(1), "Y", shape),
                                      within_shape(b, call.input(2), "gate", shape)});
  return {plus(b, call.input(0), gated)};
}

// LinearAttention's decay and beta.
Outputs lower_linear_attention_gate(Builder& b, const Call& call) {
  const Id x = with_reals(b, call.input(0), "a");
  const Id steps =
      b.map("softplus", {plus(b, x, within_shape(b, call.input(1), "dt_bias", b.shape(x)))});
  const Id rates = call.wants(1) ? call.input(3) : call.optional_input(3).value_or(x);
  const Id beta = b.narrow(b.map("sigmoid", {with_reals(b, rates, "b")}), b.dtype(x));
  return {b.map("multiply", {steps, within_shape(b, call.input(2), "decay_scale", b.shape(x))}),
          beta};
}

}  // namespace

Family fused_layers_operators() {
  return {
      {"com.microsoft.FusedConv", lower_fused_conv,
       "activation=Clip|HardSigmoid|HardSwish|LeakyRelu|Relu|Sigmoid|Tanh activation_params "
       "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides"},
      {"com.microsoft.FusedGemm", lower_fused_gemm,
       "activation=Elu|HardSigmoid|LeakyRelu|ParametricSoftplus|Relu|ScaledTanh|Selu|Sigmoid|"
       "Softplus|Softsign|Tanh|"
       "ThresholdedRelu activation_alpha activation_beta activation_gamma alpha beta transA "
       "transB"},
      {"com.microsoft.FusedMatMul", lower_fused_matmul,
       "alpha transA transB transBatchA transBatchB"},
      {"com.microsoft.TransposeMatMul", lower_fused_matmul, "alpha transA transB"},
      {"com.microsoft.Gelu", biased_activation("gelu")},
      {"com.microsoft.BiasGelu", biased_activation("gelu")},
      {"com.microsoft.FastGelu", biased_activation("gelu_by_tanh")},
      {"com.microsoft.QuickGelu", lower_quick_gelu, "alpha"},
      {"com.microsoft.ScaledSiLU", lower_scaled_silu, "alpha"},
      {"com.microsoft.GatedAdd", lower_gated_add},
      {.type = "com.microsoft.LinearAttentionGate",
       .lower = lower_linear_attention_gate,
       .outputs = 2},
  };
}

}  // namespace sporkle::model
