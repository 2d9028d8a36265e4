// ONNX Runtime's Attention, QAttention and MultiHeadAttention.
#include "core/elements.hpp"
#include "onnx/operators/heads.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// It has each sequence's end, perhaps followed by each one's start; or else a truth for each key.
Id keys_in_padding_mask(Builder& b, AttentionBuilder& attention, Id mask) {
  const Dim batch = attention.shape()[0];
  Dims shape = b.shape(with_integers(b, mask, "mask"));
  if (shape.size() == 1) {
    if (guard_equal(shape[0], batch)) return attention.is_key_before(mask);
    with_shape(b, mask, "mask", {2 * batch});
    const Id is_before_start = attention.is_key_before(b.slice(mask, 0, batch, batch));
    return b.map("less", {is_before_start, attention.is_key_before(b.slice(mask, 0, 0, batch))},
                 DType::boolean);
  }
  if (shape.size() != 2 && shape.size() != 3)
    fail("its mask must have 1 to 3 axes; got {}", format_dims(shape));
  shape.insert(shape.begin() + 1, 4 - shape.size(), 1);
  return b.map("less", {whole_number(b, 0), b.reshape(mask, shape)}, DType::boolean);
}

/// The inputs that both forms have, beside their heads.
struct FusedMasks {
  std::optional<Id> padding;
  std::optional<Id> bias;
  Dim past_length;
};

// Gives the joined heads and then, if they are wanted, the scores with their biases.
Outputs attend_as_fused(Builder& b, const Call& call, AttentionBuilder attention,
                        const FusedMasks& masks) {
  if (masks.padding) {
    attention.hide_unless(keys_in_padding_mask(b, attention, *masks.padding),
                          call.real("mask_filter_value", -10000));
  }
  if (masks.bias) attention.add_bias(*masks.bias, "attention_bias");
  if (call.integer("unidirectional", 0) != 0) {
    // A single query sees every key.
    const Dims& shape = attention.shape();
    const Dim offset = masks.past_length + max(2 - shape[2], 0) * shape[3];
    attention.hide_outside({.after = 0}, offset);
  }
  const float stated = call.real("scale", 0);
  const std::optional<float> scale = stated != 0 ? std::optional(stated) : std::nullopt;
  Outputs outputs{join_heads(b, attention.result({.scale = scale}))};
  if (call.wants(3)) outputs.push_back(attention.biased(attention.scores(scale)));
  return outputs;
}

// `projected` has the queries, the keys and the values side by side. The cache has the last two.
Outputs attend_to_self(Builder& b, const Call& call, Id projected, std::optional<Id> past,
                       FusedMasks masks) {
  const Dim total = b.shape(with_rank(b, projected, "input", 3))[2];
  const Dims widths = call.attribute<Shape>("qkv_hidden_sizes")
                          ? dims_of(engaged(call.attribute<Shape>("qkv_hidden_sizes")))
                          : Dims(3, total / 3);
  require_list("qkv_hidden_sizes", widths, 3, 1);
  if (!guard_equal(widths[0] + widths[1] + widths[2], total))
    fail("weights of {} columns cannot be split into {}", total.hint(), format_dims(widths));
  std::vector<Id> heads;
  for (Dim start; const Dim& width : widths) {
    const Id part = b.slice(projected, 2, std::exchange(start, start + width), width);
    heads.push_back(split_heads(b, part, "projection", call.integer("num_heads")));
  }
  if (past) {
    if (b.rank(*past) != 5 || !guard_equal(b.shape(*past)[0], 2))
      fail("its past must be [2, batch, heads, length, size]; got {}", format_dims(b.shape(*past)));
    masks.past_length = b.shape(*past)[3];
    for (const std::size_t which : {1U, 2U}) {
      const Id half = join_with_next(b, b.slice(*past, 0, which == 1 ? 0 : 1, 1), 0);
      heads[which] = after_past(b, half, heads[which], "past");
    }
  }
  const Id mixed =
      attend_as_fused(b, call, AttentionBuilder(b, heads[0], heads[1], heads[2]), masks)[0];
  if (!call.wants(1)) return {mixed};
  return {mixed, split_axis(b, b.concat({heads[1], heads[2]}, 0), 0, 2, b.shape(mixed)[0])};
}

Outputs lower_fused_attention(Builder& b, const Call& call) {
  refuse_input(call, 6, "past_sequence_length");
  const Id weights = with_rank(b, with_reals(b, call.input(1), "weights"), "weights", 2);
  const std::optional<Id> bias = call.optional_input(2);
  if (bias) with_shape(b, *bias, "bias", {b.shape(weights)[1]});
  const Id x = with_reals(b, call.input(0), "input");
  const Id projected = b.narrow(plus(b, matrix_product(b, x, weights), bias), b.dtype(x));
  return attend_to_self(
      b, call, projected, call.optional_input(4),
      {.padding = call.optional_input(3), .bias = call.optional_input(5), .past_length = 0});
}

Outputs lower_qattention(Builder& b, const Call& call) {
  const Id projected = apply(b, "com.microsoft.MatMulIntegerToFloat",
                             {call.input(0), call.input(1), call.input(3), call.input(4),
                              call.optional_input(6), call.optional_input(7), call.input(2)})
                           .front();
  Outputs outputs =
      attend_to_self(b, call, projected, call.optional_input(8),
                     {.padding = call.optional_input(5), .bias = {}, .past_length = 0});
  outputs[0] = b.cast(outputs[0], b.dtype(projected));
  return outputs;
}

// Keys and values that come as heads are a cache, which has had its bias.
Outputs lower_multi_head_attention(Builder& b, const Call& call) {
  refuse_input(call, 8, "past_sequence_length");
  refuse_input(call, 9, "cache_indirection");
  const std::optional<Id> bias = call.optional_input(3);
  const std::optional<Id> past = call.optional_input(6);
  if (past.has_value() != call.optional_input(7).has_value())
    fail("it takes both past_key and past_value, or neither");
  const std::int64_t count = positive_attribute(call, "num_heads");
  Dim start;
  const auto heads = [&](std::size_t input, std::string_view name) {
    const Id x = call.input(input);
    const bool is_cache = input > 0 && b.rank(x) == 4;
    const Dim width = is_cache ? count * b.shape(x)[3] : b.shape(with_rank(b, x, name, 3))[2];
    start = start + width;
    if (bias && guard_less(b.shape(with_rank(b, *bias, "bias", 1))[0], start))
      fail("its bias of {} is too short", format_dims(b.shape(*bias)));
    if (is_cache) return x;
    const Id shifted =
        bias ? b.narrow(plus(b, x, b.slice(*bias, 0, start - width, width)), b.dtype(x)) : x;
    return split_heads(b, shifted, name, count);
  };
  const Id queries = heads(0, "query");
  const Id keys = after_past(b, past, heads(1, "key"), "past_key");
  const Id values = after_past(b, call.optional_input(7), heads(2, "value"), "past_value");
  const Outputs results = attend_as_fused(b, call, AttentionBuilder(b, queries, keys, values),
                                          {.padding = call.optional_input(4),
                                           .bias = call.optional_input(5),
                                           .past_length = past ? b.shape(*past)[2] : 0});
  if (results.size() == 1) return {results[0], keys, values};
  return {results[0], keys, values, b.cast(results[1], b.dtype(queries))};
}

}  // namespace

Family fused_attention_operators() {
  static const std::string shared = "mask_filter_value num_heads scale unidirectional=0|1";
  static const std::string projecting =
      shared + " do_rotary=0 past_present_share_buffer=0 qkv_hidden_sizes rotary_embedding_dim";
  return {{.type = "com.microsoft.Attention",
           .lower = lower_fused_attention,
           .attributes = projecting,
           .outputs = 2},
          {.type = "com.microsoft.QAttention",
           .lower = lower_qattention,
           .attributes = projecting,
           .gives = Operator::Gives::stated,
           .outputs = 2},
          {.type = "com.microsoft.MultiHeadAttention",
           .lower = lower_multi_head_attention,
           .attributes = shared,
           .outputs = 4}};
}

}  // namespace sporkle::model
