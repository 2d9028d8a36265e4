// RotaryEmbedding, as ONNX and as ONNX Runtime have it.
#include "onnx/operators/heads.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// `heads` counts only if the input has them joined.
Id rotated_input(Builder& b, const Call& call, const Rotation& rotation, const Dim& heads) {
  const Id x = with_reals(b, call.input(0), "input");
  if (b.rank(x) == 3) return join_heads(b, rotation(b, split_heads(b, x, "input", heads)));
  return rotation(b, with_rank(b, x, "input", 4));
}

Outputs lower_rotary_embedding(Builder& b, const Call& call) {
  Rotation rotation{.cosines = call.input(1),
                    .sines = call.input(2),
                    .is_interleaved = call.integer("interleaved", 0) != 0};
  if (const std::optional<Id> positions = call.optional_input(3))
    rotation =
        Rotation::at(b, rotation.cosines, rotation.sines, *positions, rotation.is_interleaved);
  const std::int64_t heads = call.integer("num_heads", 0);
  const Id result = rotated_input(b, call, rotation, heads);
  const std::int64_t stated = call.integer("rotary_embedding_dim", 0);
  const Dim size = b.shape(result).back() / (b.rank(result) == 3 ? heads : 1);
  const Dim pairs = b.shape(rotation.cosines).back();
  if (!guard_equal(stated != 0 ? stated : size, 2 * pairs)) {
    fail("its caches must have a column for every two of the {} elements that it rotates; got {}",
         stated != 0 ? stated : size.hint(), pairs.hint());
  }
  return {result};
}

// One position is that of the first token. The tables may be wider than what is rotated.
Outputs lower_fused_rotary_embedding(Builder& b, const Call& call) {
  const Dims shape = b.shape(call.input(0));
  if (shape.size() < 3) fail("its input must have 3 or 4 axes; got {}", format_dims(shape));
  Id positions = with_integers(b, call.input(1), "position_ids");
  if (b.rank(positions) < 2) {
    const Id steps = b.cast(b.iota(shape.end()[-2], 1, 2), b.dtype(positions));
    positions = b.map("add", {b.reshape(positions, {}), steps});
  }
  const std::int64_t stated = call.integer("rotary_embedding_dim", 0);
  const Dim columns = b.shape(with_rank(b, call.input(2), "cos_cache", 2))[1];
  const Dim pairs = stated != 0 ? stated / 2 : columns;
  if (stated % 2 != 0 || guard_less(pairs, 1) || guard_less(columns, pairs))
    fail("caches of {} columns do not suit the rotary_embedding_dim {}", columns.hint(), stated);
  Rotation rotation =
      Rotation::at(b, call.input(2), call.input(3), positions, call.integer("interleaved", 0) != 0);
  for (Id* const table : {&rotation.cosines, &rotation.sines})
    *table = b.slice(*table, 2, 0, pairs);
  return {rotated_input(b, call, rotation,
                        stated != 0 ? call.integer("num_heads") : shape.back() / (2 * pairs))};
}

}  // namespace

Family rotary_operators() {
  return {{.type = "RotaryEmbedding",
           .lower = lower_rotary_embedding,
           .attributes = "interleaved num_heads rotary_embedding_dim",
           .first_opset = 23},
          {"com.microsoft.RotaryEmbedding", lower_fused_rotary_embedding,
           "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale"}};
}

}  // namespace sporkle::model
