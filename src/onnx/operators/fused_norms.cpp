// The normalisations that ONNX Runtime fuses with a residual, or with the lookup of embeddings.
#include <array>

#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

constexpr float kFusedEpsilon = 1e-12F;

onnx::Attributes epsilon_attribute(const Call& call, float otherwise) {
  return {{"epsilon", std::vector{call.real("epsilon", otherwise)}}};
}

Outputs lower_simplified_layer_norm(Builder& b, const Call& call) {
  onnx::Attributes attributes = epsilon_attribute(call, 1e-5F);
  attributes.emplace("axis", Shape{call.integer("axis", -1)});
  return apply(b, "RMSNormalization", {call.input(0), call.input(1)}, attributes);
}

Id skip_sum(Builder& b, const Call& call, std::size_t bias_input) {
  const Id x = with_reals(b, call.input(0), "input");
  const std::optional<Id> bias = call.optional_input(bias_input);
  if (bias) within_shape(b, *bias, "bias", b.shape(x));
  // The bias comes first, so that the product before it can take both.
  return plus(b, plus(b, x, bias), within_shape(b, call.input(1), "skip", b.shape(x)));
}

Outputs lower_skip_layer_norm(Builder& b, const Call& call) {
  const Id sum = skip_sum(b, call, 4);
  const Id shown = b.cast(sum, b.dtype(call.input(0)));
  Outputs outputs =
      apply(b, "LayerNormalization", {sum, call.input(2), call.optional_input(3)},
            epsilon_attribute(call, kFusedEpsilon), call.wants(1) || call.wants(2) ? 3 : 1);
  outputs.resize(3, shown);
  outputs.push_back(shown);
  return outputs;
}

Outputs lower_skip_simplified_layer_norm(Builder& b, const Call& call) {
  const Id sum = skip_sum(b, call, 3);
  const Id shown = b.cast(sum, b.dtype(call.input(0)));
  if (b.rank(sum) == 0) fail("it cannot normalise a scalar");
  const Id square = b.mean(b.map("multiply", {sum, sum}), {b.rank(sum) - 1});
  const Id root = b.map("sqrt", {plus(b, square, b.scalar(call.real("epsilon", kFusedEpsilon)))});
  const Id inverse = b.map("divide", {b.scalar(1), root});
  const Id mean = b.zeros(b.shape(inverse));
  return {apply(b, "RMSNormalization", {sum, call.input(2)}, epsilon_attribute(call, kFusedEpsilon))
              .front(),
          mean, inverse, shown};
}

// Each run of a row that is as long as the scale is normalised alone.
Outputs lower_gated_rms_norm(Builder& b, const Call& call) {
  const Id x = with_reals(b, call.input(0), "X");
  const Dim run = b.shape(with_rank(b, call.input(1), "scale", 1))[0];
  if (run == 0) fail("its scale is empty");
  const Id runs = b.reshape(x, {product_of(b.shape(x)) / run, run});
  const Id normalised =
      apply(b, "RMSNormalization", {runs, call.input(1)}, epsilon_attribute(call, 1e-5F)).front();
  const Id gate = b.map(call.text("activation", "silu") == "sigmoid" ? "sigmoid" : "silu",
                        {with_shape(b, call.input(2), "gate", b.shape(x))});
  return {b.map("multiply", {b.reshape(normalised, b.shape(x)), gate})};
}

/// Gives the reals of some rows of the input of that number, or of all of it.
using RealsOf = std::function<Id(std::size_t input, Id rows)>;

Outputs embed_and_normalise(Builder& b, const Call& call, std::optional<Id> positions,
                            const RealsOf& reals_of) {
  const Dims shape = b.shape(with_rank(b, call.input(0), "input_ids", 2));
  const Dim width = b.shape(with_rank(b, call.input(2), "word_embedding", 2))[1];
  const auto looked_up = [&](std::size_t input, Id ids) {
    const Id table = with_rank(b, call.input(input), "embeddings", 2);
    with_shape(b, table, "embeddings", {b.shape(table)[0], width});
    within_shape(b, with_integers(b, ids, "ids"), "ids", shape);
    return reals_of(input, b.gather(table, 0, ids));
  };
  Id sum = looked_up(2, call.input(0));
  sum = plus(b, sum, looked_up(3, positions ? *positions : b.iota(shape[1])));
  if (const std::optional<Id> segments = call.optional_input(1))
    sum = plus(b, sum, looked_up(4, *segments));

  Id lengths = b.expand(whole_number(b, 0), {shape[0]});
  if (const std::optional<Id> mask = call.optional_input(7)) {
    const Id is_kept =
        b.map("equal", {with_shape(b, *mask, "mask", shape), whole_number(b, 1)}, DType::boolean);
    lengths = b.reshape(b.reduce(b.cast(is_kept, DType::int32), {{1}}), {shape[0]});
  }
  const Id gamma = reals_of(5, call.input(5));
  const Id shown = b.cast(sum, b.dtype(gamma));
  const Outputs normalised =
      apply(b, "LayerNormalization", {sum, gamma, reals_of(6, call.input(6))},
            epsilon_attribute(call, kFusedEpsilon));
  return {b.narrow(normalised.front(), b.dtype(gamma)), lengths, shown};
}

Outputs lower_embed_layer_norm(Builder& b, const Call& call) {
  return embed_and_normalise(b, call, call.optional_input(8), [&](std::size_t /*input*/, Id rows) {
    return with_reals(b, rows, "embeddings, gamma and beta");
  });
}

// The five scales follow the mask, and the five zero points follow those.
Outputs lower_qembed_layer_norm(Builder& b, const Call& call) {
  return embed_and_normalise(b, call, {}, [&](std::size_t input, Id rows) {
    return dequantize(b, rows, {.scale = call.input(input + 6), .zero = call.input(input + 11)});
  });
}

}  // namespace

Family fused_norms_operators() {
  using enum Operator::Gives;
  return {
      {"SimplifiedLayerNormalization", lower_simplified_layer_norm, "axis epsilon stash_type"},
      {"com.microsoft.SkipLayerNormalization", lower_skip_layer_norm, "epsilon", first_input, 4},
      {"com.microsoft.SkipSimplifiedLayerNormalization", lower_skip_simplified_layer_norm,
       "epsilon", first_input, 4},
      {"com.microsoft.GatedRMSNorm", lower_gated_rms_norm, "activation=sigmoid|silu|swish epsilon"},
      {"com.microsoft.EmbedLayerNormalization", lower_embed_layer_norm, "epsilon mask_index_type",
       stated, 3},
      {"com.microsoft.QEmbedLayerNormalization", lower_qembed_layer_norm, "epsilon", stated, 2},
  };
}

}  // namespace sporkle::model
