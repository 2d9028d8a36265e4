// ONNX's Attention, and the two halves that FlexAttention is written as.
#include <array>

#include "core/elements.hpp"
#include "onnx/operators/heads.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

KeyWindow stated_key_window(const Call& call) {
  const auto side = [&](std::string_view name) {
    const std::int64_t size = call.integer(name, -1);
    if (size < -1) fail("its {} must be -1, or not negative; got {}", name, size);
    return size >= 0 ? std::optional(size) : std::nullopt;
  };
  KeyWindow window{.before = side("left_window_size"), .after = side("right_window_size")};
  if (call.integer("is_causal", 0) != 0) window.after = 0;
  return window;
}

std::optional<float> stated_scale(const Call& call) {
  if (!call.attribute<std::vector<float>>("scale")) return std::nullopt;
  return call.real("scale", 1);
}

// It hides the keys that it is too short for.
void add_attention_mask(Builder& b, AttentionBuilder& attention, Id mask) {
  const bool is_truth = b.dtype(mask) == DType::boolean;
  if (!is_truth && !is_float(b.dtype(mask))) mask = b.cast(mask, DType::float32);
  if (const Dim keys = attention.shape()[3];
      b.rank(mask) > 0 && guard_less(b.shape(mask).back(), keys)) {
    mask = lengthened(b, mask, b.rank(mask) - 1, keys,
                      is_truth ? 0 : -std::numeric_limits<float>::infinity());
  }
  if (is_truth) {
    attention.hide_unless(mask);
  } else {
    attention.add_bias(mask, "mask");
  }
}

Outputs lower_attention(Builder& b, const Call& call) {
  const bool is_joined = b.rank(call.input(0)) == 3;
  const auto heads = [&](std::size_t input, std::string_view name, std::string_view count) {
    const Id x = call.input(input);
    return is_joined ? split_heads(b, x, name, call.integer(count)) : with_rank(b, x, name, 4);
  };
  const std::optional<Id> mask = call.optional_input(3);
  const std::optional<Id> past = call.optional_input(4);
  const std::optional<Id> lengths = call.optional_input(6);
  if (past.has_value() != call.optional_input(5).has_value() || (past && lengths))
    fail("it takes both past_key and past_value, or nonpad_kv_seqlen, or none of them");
  const Id keys = after_past(b, past, heads(1, "K", "kv_num_heads"), "past_key");
  const Id values =
      after_past(b, call.optional_input(5), heads(2, "V", "kv_num_heads"), "past_value");

  AttentionBuilder attention(b, heads(0, "Q", "q_num_heads"), keys, values);
  if (mask) add_attention_mask(b, attention, *mask);
  const KeyWindow window = stated_key_window(call);
  if (lengths) {
    attention.hide_from(*lengths);
    attention.hide_outside_each(window, b.map("subtract", {b.cast(*lengths, DType::int32),
                                                           whole_number(b, attention.shape()[2])}));
  } else {
    attention.hide_outside(window, past ? b.shape(*past)[2] : 0);
  }
  const AttentionBuilder::Weighting how{.scale = stated_scale(call),
                                        .softcap = call.real("softcap", 0),
                                        .zeroes_blind_rows = mask || lengths || window.before};
  const Id mixed = attention.result(how);
  Outputs outputs{is_joined ? join_heads(b, mixed) : mixed, keys, values};
  if (!call.wants(3)) return outputs;

  std::array<Id, 4> stages{attention.scores(how.scale)};
  stages[1] = attention.capped(stages[0], how.softcap);
  stages[2] = attention.biased(stages[1]);
  stages[3] = attention.probabilities(stages[2]);
  if (how.zeroes_blind_rows) stages[3] = attention.zero_blind_rows(stages[3]);
  const Id shown = stages.at(static_cast<std::size_t>(call.integer("qk_matmul_output_mode", 0)));
  outputs.push_back(b.cast(shown, b.dtype(call.input(0))));
  return outputs;
}

Outputs lower_attention_scores(Builder& b, const Call& call) {
  return {
      AttentionBuilder(b, call.input(0), call.input(1), call.input(2)).scores(stated_scale(call))};
}

Outputs lower_attention_mix(Builder& b, const Call& call) {
  AttentionBuilder attention(b, call.input(0), call.input(1), call.input(2));
  const Id probabilities = with_reals(b, call.input(3), "probabilities");
  return {attention.mix(with_shape(b, probabilities, "probabilities", attention.shape()))};
}

}  // namespace

Family attention_operators() {
  return {{.type = "Attention",
           .lower = lower_attention,
           .attributes = "is_causal kv_num_heads left_window_size q_num_heads right_window_size "
                         "qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision",
           .outputs = 4,
           .first_opset = 23},
          {"sporkle.AttentionScores", lower_attention_scores, "scale", Operator::Gives::stated},
          {"sporkle.AttentionMix", lower_attention_mix}};
}

}  // namespace sporkle::model
