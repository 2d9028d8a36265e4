// ONNX Runtime's products by weights that are quantised in blocks, to a few bits each.
#include <algorithm>

#include "core/elements.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

// Larger weights are dequantised and multiplied in bands of rows, which take the memory in turn.
constexpr std::int64_t kMostDequantisedWeights = 1 << 24;

/// The weights of a product: `rows` of `depth`, in blocks along each.
struct BlockedRows {
  explicit BlockedRows(const Call& call)
      : rows(positive_attribute(call, "N")),
        depth(positive_attribute(call, "K")),
        block(positive_attribute(call, "block_size")),
        blocks((depth + block - 1) / block),
        type{.bits = call.integer("bits", 4)} {
    if (block % 8 != 0) fail("its block_size must be a multiple of 8; got {}", block);
  }

  std::int64_t rows;
  std::int64_t depth;
  std::int64_t block;
  std::int64_t blocks;
  CodeType type;
};

Id as_matrix(Builder& b, Id x, std::string_view name, const Dim& rows, const Dim& columns) {
  if (!guard_equal(product_of(b.shape(x)), rows * columns))
    fail("its {} must have {} times {} elements; got {}", name, rows.hint(), columns.hint(),
         format_dims(b.shape(x)));
  return b.reshape(x, {rows, columns});
}

// The float32 rows from `first` on. Without zero points, the codes are centred.
Id band_of_weights(Builder& b, const Call& call, const BlockedRows& weights, std::int64_t first,
                   std::int64_t count) {
  const auto band = [&](Id x, std::string_view name, std::int64_t columns) {
    return b.slice(as_matrix(b, x, name, weights.rows, columns), 0, first, count);
  };
  const auto& [rows, depth, block, blocks, type] = weights;
  const Id scales = band(with_reals(b, call.input(2), "scales"), "scales", blocks);
  std::optional<Id> zeros = call.optional_input(3);
  if (zeros && is_float(b.dtype(*zeros))) {
    zeros = band(*zeros, "zero_points", blocks);
  } else if (zeros) {
    zeros =
        unpacked_rows(b, band(*zeros, "zero_points", ((blocks * type.bits) + 7) / 8), type, blocks);
  }
  const Id centre = b.scalar(static_cast<float>(1 << (type.bits - 1)));
  const Id bytes = band(call.input(1), "B", blocks * block * type.bits / 8);

  // Each column may name its own block.
  if (const std::optional<Id> given = call.optional_input(4)) {
    with_rank(b, with_integers(b, *given, "g_idx"), "g_idx", 1);
    if (guard_less(b.shape(*given)[0], depth)) fail("its g_idx must have {} elements", depth);
    const Id owners = b.slice(*given, 0, 0, depth);
    const Id codes = unpacked_rows(b, bytes, type, depth);
    return b.map("multiply",
                 {b.map("subtract", {codes, zeros ? b.gather(*zeros, 1, owners) : centre}),
                  b.gather(scales, 1, owners)});
  }
  const PackedCodes codes{.words = words_of_bytes(b, bytes),
                          .type = type,
                          .outer = count,
                          .length = depth,
                          .stored = blocks * block};
  const Dims granules{count, blocks, 1};
  return b.reshape(decode(b, codes, b.reshape(scales, granules),
                          zeros ? b.reshape(*zeros, granules) : centre, block),
                   {count, depth});
}

// A of [..., K] times the transpose of N rows. Weights with no elements stand for zeros.
Outputs lower_matmul_nbits(Builder& b, const Call& call) {
  const BlockedRows weights(call);
  const Id x = with_reals(b, call.input(0), "A");
  Dims shape = b.shape(x);
  if (shape.empty() || !guard_equal(std::exchange(shape.back(), weights.rows), weights.depth))
    fail("its A must have rows of K = {}; got {}", weights.depth, format_dims(b.shape(x)));
  const std::optional<Id> bias = call.optional_input(5);
  if (bias) with_shape(b, *bias, "bias", {weights.rows});
  if (product_of(b.shape(call.input(1))) == 0) return {plus(b, b.zeros(shape), bias)};

  const std::int64_t most = std::max<std::int64_t>(kMostDequantisedWeights / weights.depth, 1);
  std::vector<Id> parts;
  for (std::int64_t first = 0; first < weights.rows; first += most) {
    const Id band = band_of_weights(b, call, weights, first, std::min(most, weights.rows - first));
    parts.push_back(matrix_product(b, x, transposed_matrices(b, band)));
  }
  return {plus(b, b.concat(parts, shape.size() - 1), bias)};
}

// The blocks run through the whole matrix, and the first of a byte's codes is its high half.
Outputs lower_matmul_bnb4(Builder& b, const Call& call) {
  const BlockedRows weights(call);
  // The four-bit float of bitsandbytes, over its largest value; and quantiles of the normal
  // distribution.
  std::vector<float> table{0, 0.0625F, 8, 12, 4, 6, 2, 3, -0.0F, -0.0625F, -8, -12, -4, -6, -2, -3};
  for (float& entry : table) entry /= 12;
  if (call.integer("quant_type") == 1) {
    table = {-1,           -0.6961928F,  -0.52507305F, -0.39491749F,
             -0.28444138F, -0.18477343F, -0.09105004F, 0,
             0.0795803F,   0.1609302F,   0.2461123F,   0.33791524F,
             0.44070983F,  0.562617F,    0.72295684F,  1};
  }
  const std::int64_t size = weights.rows * weights.depth;
  const std::int64_t bytes = (size + 1) / 2;
  const PackedCodes codes{.words = words_of_bytes(b, as_matrix(b, call.input(1), "B", bytes, 1)),
                          .type = {.bits = 4, .table = table},
                          .length = 2 * bytes};
  const Dim blocks = divide_up(size, weights.block);
  const Id scales = as_matrix(b, with_reals(b, call.input(2), "absmax"), "absmax", blocks, 1);
  const Id pairs = b.reshape(
      decode(b, codes, b.reshape(scales, {1, blocks, 1}), b.scalar(0), weights.block), {bytes, 2});
  const Id list = b.slice(join_with_next(b, b.slice(pairs, 1, 1, 2, -1), 0), 0, 0, size);
  const Id matrix = b.reshape(list, {weights.rows, weights.depth});
  return {matrix_product(b, with_reals(b, call.input(0), "A"),
                         call.integer("transB", 1) != 0 ? transposed_matrices(b, matrix) : matrix)};
}

}  // namespace

Family block_weights_operators() {
  return {{"com.microsoft.MatMulNBits", lower_matmul_nbits,
           "K N accuracy_level bits=2|4|8 block_size weight_prepacked=0"},
          {"com.microsoft.MatMulBnb4", lower_matmul_bnb4,
           "K N block_size quant_type=0|1 training_mode=0 transB"}};
}

}  // namespace sporkle::model
