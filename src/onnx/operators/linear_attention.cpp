// The layers of language models that keep a state of a fixed size in place of a cache.
#include <cmath>

#include "core/math.hpp"
#include "onnx/operators/heads.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

Outputs lower_causal_conv_with_state(Builder& b, const Call& call) {
  const Id x = with_rank(b, with_reals(b, call.input(0), "input"), "input", 3);
  const Dims shape = b.shape(x);
  const Dim taps = b.shape(with_rank(b, call.input(1), "weight", 3))[2];
  const std::int64_t dilation = call.integer("dilation", 1);
  if (taps == 0 || dilation < 1)
    fail("it needs a tap and a positive dilation; got {} and {}", taps.hint(), dilation);
  with_shape(b, call.input(1), "weight", {shape[1], 1, taps});
  const Dims history{shape[0], shape[1], (taps - 1) * dilation};
  const std::optional<Id> bias = call.optional_input(2);
  const std::optional<Id> past = call.optional_input(3);
  const Id before = past ? with_shape(b, *past, "past_state", history) : b.zeros(history);
  const Id whole = b.concat({b.cast(before, b.dtype(x)), x}, 2);
  const Id present = b.slice(whole, 2, shape[2], history[2]);
  if (product_of(shape) == 0) return {x, present};
  const Id sums = apply(b, "Conv", {whole, call.input(1), bias},
                        {{"dilations", Shape{dilation}}, {"group", Shape{guard_value(shape[1])}}})
                      .front();
  return {call.text("activation", "none") == "none" ? sums : b.map("silu", {sums}), present};
}

// [batch, length, heads, size + 1]: what each row of the state is multiplied by, and then beta.
Id state_gates(Builder& b, const Call& call, const Dims& shape) {
  const std::string rule = call.text("update_rule", "gated_delta");
  const std::optional<Id> decay = call.optional_input(4);
  const std::optional<Id> beta = call.optional_input(5);
  if (decay.has_value() != rule.starts_with("gated") || beta.has_value() != rule.ends_with("delta"))
    fail("a gated rule takes a decay, and a delta rule a beta; its inputs do not suit '{}'", rule);
  const Dims one_each{shape[0], shape[1], shape[2], 1};
  Id factors = b.scalar(1);
  if (decay) {
    const bool is_by_head = guard_equal(b.shape(with_rank(b, *decay, "decay", 3))[2], shape[2]);
    const Dim each = is_by_head ? 1 : shape[3];
    with_shape(b, *decay, "decay", {shape[0], shape[1], shape[2] * each});
    factors = split_axis(b, b.map("exp", {with_reals(b, *decay, "decay")}), 2, shape[2], each);
  }
  Id rates = b.scalar(1);
  if (beta) {
    within_shape(b, with_rank(b, *beta, "beta", 3), "beta", {shape[0], shape[1], shape[2]});
    rates = split_axis(b, b.cast(*beta, DType::float32), 2, b.shape(*beta)[2], 1);
  }
  return b.concat({b.expand(factors, shape), b.expand(rates, one_each)}, 3);
}

Outputs lower_linear_attention(Builder& b, const Call& call) {
  const std::int64_t query_heads = positive_attribute(call, "q_num_heads");
  const std::int64_t stated = call.integer("v_num_heads", 0);
  const std::int64_t heads = stated != 0 ? stated : positive_attribute(call, "kv_num_heads");
  const Dims q = b.shape(split_heads(b, call.input(0), "query", query_heads));
  const Dim value_size = b.shape(split_heads(b, call.input(2), "value", heads))[3];
  const auto [batch, length, size] = std::tuple(q[0], q[2], guard_value(q[3]));
  const Dim key_width = b.shape(with_rank(b, with_reals(b, call.input(1), "key"), "key", 3))[2];
  const std::int64_t key_heads = size > 0 ? guard_value(key_width) / size : 0;
  const std::int64_t outputs = std::max(query_heads, heads);
  if (key_heads == 0 || value_size == 0 || heads % key_heads != 0 || outputs % heads != 0 ||
      outputs % query_heads != 0) {
    fail("{}, {} and {} heads of queries, keys and values cannot be grouped", query_heads,
         key_heads, heads);
  }
  with_shape(b, call.input(1), "key", {batch, length, key_heads * size});
  with_shape(b, call.input(2), "value", {batch, length, heads * value_size});

  const Dims state{batch, heads, size, value_size};
  const std::optional<Id> past = call.optional_input(3);
  const Dim shown = call.wants(2) ? length : 0;
  const float scale = call.real("scale", 0);
  const Outputs results =
      b.launch({.kernel = "linear_attention",
                .scalars = {Dim(size), value_size, Dim(query_heads), Dim(key_heads), Dim(heads),
                            length, shown, batch, Dim(call.optional_input(5) ? 1 : 0),
                            scale != 0 ? scale : 1 / std::sqrt(as_double(size))},
                .updates = 1,
                .passes = length,
                .trips = size * (2 + (outputs / heads))},
               {call.input(0), call.input(1), call.input(2),
                state_gates(b, call, {batch, length, heads, size}),
                past ? with_shape(b, with_reals(b, *past, "past_state"), "past_state", state)
                     : b.zeros(state)},
               {{state, DType::float32},
                {{batch, length, outputs * value_size}, DType::float32},
                {{batch, shown, heads, size, value_size}, DType::float32}});
  const DType dtype = b.dtype(past.value_or(call.input(0)));
  return {results[1], b.cast(results[0], dtype), b.cast(results[2], dtype)};
}

}  // namespace

Family linear_attention_operators() {
  static const std::string convolving = "activation=none|silu|swish dilation";
  static const std::string attending =
      "chunk_size kv_num_heads q_num_heads scale update_rule=linear|gated|delta|gated_delta";
  static const std::string in_one_dimension = convolving + " ndim=1";
  static const std::string with_value_heads = attending + " v_num_heads";
  using enum Operator::Gives;
  return {
      {"CausalConvWithState", lower_causal_conv_with_state, convolving, first_input, 2},
      {"com.microsoft.CausalConvWithState", lower_causal_conv_with_state, in_one_dimension,
       first_input, 2},
      {"LinearAttention", lower_linear_attention, with_value_heads, first_input, 3},
      {"com.microsoft.LinearAttention", lower_linear_attention, attending, first_input, 2},
  };
}

}  // namespace sporkle::model
