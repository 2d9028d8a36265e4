// ONNX Runtime's GroupQueryAttention. Each sequence has a length of its own, within a cache that
// either grows or has room to spare.
#include <array>

#include "onnx/operators/elementwise.hpp"
#include "onnx/operators/heads.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// The queries, the keys and the values, which may all come in the first input.
std::array<Id, 3> grouped_heads(Builder& b, const Call& call) {
  const std::int64_t queries = positive_attribute(call, "num_heads");
  const std::int64_t keys = positive_attribute(call, "kv_num_heads");
  if (call.optional_input(1) || call.optional_input(2)) {
    return {split_heads(b, call.input(0), "query", queries),
            split_heads(b, call.input(1), "key", keys),
            split_heads(b, call.input(2), "value", keys)};
  }
  const Id all = split_heads(b, call.input(0), "query", queries + (2 * keys));
  return {b.slice(all, 1, 0, queries), b.slice(all, 1, queries, keys),
          b.slice(all, 1, queries + keys, keys)};
}

/// Where the new tokens go in the cache.
struct CachePlaces {
  CachePlaces(Builder& b, const Call& call, const Dims& queries, const Dim& added) {
    const Dim& batch = queries[0];
    const Dim& tokens = queries[2];
    const auto list = [&](Id given, std::string_view name) {
      return b.cast(b.reshape(with_integers(b, given, name), {batch}), DType::int32);
    };
    const std::optional<Id> past = call.optional_input(3);
    const Dim kept = past ? b.shape(with_rank(b, *past, "past_key", 4))[2] : 0;
    total = size_in(b, call.input(6), "total_sequence_length");
    if (!guard_within(total, 1, INT32_MAX) || guard_less(total, added))
      fail("its total_sequence_length of {} leaves no room for {} tokens", total.hint(),
           added.hint());
    capacity = max(total, kept);
    ends = b.map("add",
                 {checked_below(b, list(call.input(5), "seqlens_k"), total), whole_number(b, 1)});

    // The sequences of a first call start together, and may be padded at their ends.
    const std::optional<Id> counts = call.optional_input(16);
    const Id before = b.map(
        "subtract", {ends, counts ? list(*counts, "query_seqlens") : whole_number(b, tokens)});
    const Id is_later = whole_number(b, counts ? 1 : min(max(total - tokens, 0), 1));
    const Dim latest = added == 0 ? kept : min(kept, capacity - added);
    starts = checked_below(b, b.map("multiply", {before, is_later}), latest + 1);
  }

  Dim total;
  Dim capacity;
  Id starts;  ///< By sequence.
  Id ends;
};

// What lies beyond the new tokens is zero, whatever the past held there.
Id appended_to_cache(Builder& b, std::optional<Id> past, Id heads, const CachePlaces& places,
                     std::string_view name) {
  Dims shape = b.shape(heads);
  const Dim added = shape[2];
  const Dim kept = shape[2] = past ? b.shape(with_rank(b, *past, name, 4))[2] : 0;
  const Id old = past ? with_shape(b, with_reals(b, *past, name), name, shape) : b.zeros(shape);
  shape[2] = places.capacity;
  const Outputs present =
      b.launch({.kernel = "append_to_cache",
                .scalars = {shape[3], kept, added, places.capacity, shape[1], shape[0]}},
               {old, heads, added == 0 ? places.ends : places.starts}, {{shape, DType::float32}});
  return present.front();
}

Outputs lower_group_query_attention(Builder& b, const Call& call) {
  for (std::size_t input = 12;
       const char* const name : {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight"})
    refuse_input(call, input++, name);
  auto [queries, keys, values] = grouped_heads(b, call);
  const Dims shape = b.shape(queries);
  const Dims added = b.shape(keys);
  with_shape(b, keys, "key", {shape[0], added[1], added[2] == 0 ? 0 : shape[2], shape[3]});
  with_shape(b, values, "value", added);
  const std::optional<Id> past_keys = call.optional_input(3);
  const std::optional<Id> past_values = call.optional_input(4);
  if (past_keys.has_value() != past_values.has_value())
    fail("it takes both past_key and past_value, or neither");
  if (past_keys) with_shape(b, engaged(past_values), "past_value", b.shape(*past_keys));
  const CachePlaces places(b, call, shape, added[2]);

  if (call.integer("do_rotary", 0) != 0) {
    const Id counted = b.map("add", {b.reshape(places.starts, {shape[0], 1}), b.iota(shape[2])});
    const Rotation rotation =
        Rotation::at(b, call.input(7), call.input(8), call.optional_input(9).value_or(counted),
                     call.integer("rotary_interleaved", 0) != 0);
    queries = rotation(b, queries);
    if (added[2] != 0) keys = rotation(b, keys);
  }
  keys = appended_to_cache(b, past_keys, keys, places, "past_key");
  values = appended_to_cache(b, past_values, values, places, "past_value");

  AttentionBuilder attention(b, queries, b.slice(keys, 2, 0, places.total),
                             b.slice(values, 2, 0, places.total));
  attention.hide_from(places.ends);
  KeyWindow window;
  if (call.integer("causal", 1) != 0) window.after = 0;
  if (const std::int64_t size = call.integer("local_window_size", -1); size >= 0)
    window.before = size - 1;
  attention.hide_outside_each(window, places.starts);
  if (const std::optional<Id> bias = call.optional_input(10))
    attention.add_bias(*bias, "attention_bias");
  std::optional<Id> sinks = call.optional_input(11);
  if (sinks) with_shape(b, *sinks, "head_sink", {shape[1]});
  if (!sinks && call.integer("smooth_softmax", 0) == 1) sinks = b.zeros({shape[1]});

  const float scale = call.real("scale", 0);
  const Id mixed = attention.result({.scale = scale != 0 ? std::optional(scale) : std::nullopt,
                                     .softcap = call.real("softcap", 0),
                                     .sinks = sinks,
                                     .zeroes_blind_rows = window.before.has_value()});
  const DType dtype = b.dtype(call.input(0));
  return {join_heads(b, mixed), b.cast(keys, dtype), b.cast(values, dtype)};
}

}  // namespace

Family group_query_attention_operators() {
  return {{.type = "com.microsoft.GroupQueryAttention",
           .lower = lower_group_query_attention,
           .attributes =
               "causal=0|1 do_rotary k_quant_type=NONE kv_cache_bit_width=0 kv_num_heads "
               "local_window_size num_heads qk_norm_epsilon qk_output=0 rotary_interleaved scale "
               "sliding_window_cache=0 smooth_softmax softcap v_quant_type=NONE",
           .outputs = 3}};
}

}  // namespace sporkle::model
