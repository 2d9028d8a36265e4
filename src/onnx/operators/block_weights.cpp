// ONNX Runtime's products by weights that are quantised in blocks, to a few bits each.
#include <algorithm>
#include <numeric>

#include "core/elements.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

// Larger weights are dequantised and multiplied in bands of rows, which take the memory in turn.
constexpr std::int64_t kMostDequantisedWeights = 1 << 24;
// Up to so many rows read the codes where they lie. More repay expanding them first.
constexpr std::int64_t kMostDirectRows = 12;
constexpr std::int64_t kPanelWidth = 64;

/// The weights of a product: `rows` of `depth`, in blocks along each.
struct BlockedRows {
  explicit BlockedRows(const Call& call)
      : rows(positive_attribute(call, "N")),
        depth(positive_attribute(call, "K")),
        block(positive_attribute(call, "block_size")),
        blocks((depth + block - 1) / block),
        type{.bits = call.integer("bits", 4)} {
    if (block % 16 != 0) fail("its block_size must be a multiple of 16; got {}", block);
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

// Constant ones are unpacked once, and not in each call.
Id unpacked_zeros(Builder& b, Id bytes, const CodeType& type, std::int64_t length) {
  if (!b.is_known(bytes) || b.dtype(bytes) != DType::uint8)
    return unpacked_rows(b, bytes, type, length);
  const Shape shape{b.shape(bytes).front().hint(), length};
  const auto unpack = [shape, length, bits = type.bits](const std::vector<Constant>& sources) {
    const Constant& packed = sources.front();
    const auto* const given = static_cast<const std::uint8_t*>(packed.view().data());
    Array result(shape, DType::float32);
    for (std::int64_t index = 0; float& zero : result.values<float>()) {
      const std::int64_t bit =
          (index / length * packed.shape().back() * 8) + (index % length * bits);
      zero = static_cast<float>((given[bit / 8] >> (bit % 8)) & ((1 << bits) - 1));
      ++index;
    }
    return result;
  };
  return b.constant(Constant::derived(
      DType::float32, shape, fmt::format("{} bits unpacked", type.bits), {b.known(bytes)}, unpack));
}

/// Some neighbouring rows of MatMulNBits's weights. Without zero points, the codes are centred.
class Band {
 public:
  Band(Builder& b, const Call& call, const BlockedRows& weights, std::int64_t first,
       std::int64_t count)
      : b_(b), weights_(weights), count_(count), width_(std::min(count, kPanelWidth)) {
    const auto own = [&](Id x, std::string_view name, std::int64_t columns) {
      return b.slice(as_matrix(b, x, name, weights.rows, columns), 0, first, count);
    };
    const auto& [rows, depth, block, blocks, type] = weights;
    scales_ = own(with_reals(b, call.input(2), "scales"), "scales", blocks);
    if (const std::optional<Id> given = call.optional_input(3)) {
      zeros_ = is_float(b.dtype(*given))
                   ? own(*given, "zero_points", blocks)
                   : unpacked_zeros(b, own(*given, "zero_points", ((blocks * type.bits) + 7) / 8),
                                    type, blocks);
    }
    bytes_ = own(call.input(1), "B", blocks * block * type.bits / 8);
  }

  /// As [K, N], if each term names its own block.
  Id expanded_by(Id owners) {
    const Id codes = unpacked_rows(b_, bytes_, weights_.type, weights_.depth);
    const Id centred =
        b_.map("subtract", {codes, zeros_ ? b_.gather(*zeros_, 1, owners) : centre()});
    return transposed_matrices(b_, b_.map("multiply", {centred, b_.gather(scales_, 1, owners)}));
  }

  /// As [K, N].
  Id expanded() {
    const std::vector<Id> arrays = panels();
    const Launch how{.kernel = "unpack_panels",
                     .scalars = {Dim(weights_.type.bits), Dim(width_),
                                 Dim(words_in(weights_.block)), Dim(weights_.blocks),
                                 Dim(count_ / width_), product_of(b_.shape(arrays.back()))}};
    const Id whole = b_.launch(how, arrays, {{{padded_depth(), count_}, DType::float32}}).front();
    return b_.slice(whole, 0, 0, weights_.depth);
  }

  /// The product of [M, K] and the weights, which are not expanded.
  Id multiplying(Id x) {
    constexpr std::int64_t kMostPieceTerms = 128;
    constexpr std::int64_t kSplitTerms = 256;
    const std::int64_t piece = std::gcd(weights_.block, kMostPieceTerms);
    const Dim splits = divide_up(padded_depth(), kSplitTerms);
    const Dim rows = b_.shape(x).front();
    std::vector<Id> arrays = panels();
    const Launch how{
        .kernel = "panel_product",
        .scalars = {Dim(weights_.type.bits), Dim(width_), Dim(words_in(piece)),
                    Dim(weights_.block / piece), Dim(weights_.blocks), Dim(count_ / width_),
                    product_of(b_.shape(arrays.back())), Dim(kSplitTerms / piece), splits, rows},
        .trips = 2 * kSplitTerms};
    arrays.insert(arrays.begin(), lengthened(b_, x, 1, padded_depth()));
    const Id parts = b_.launch(how, arrays, {{{rows, splits, count_}, DType::float32}}).front();
    return b_.reshape(b_.reduce(parts, {{1}}), {rows, count_});
  }

 private:
  Id centre() { return b_.scalar(static_cast<float>(1 << (weights_.type.bits - 1))); }
  [[nodiscard]] std::int64_t padded_depth() const { return weights_.blocks * weights_.block; }
  [[nodiscard]] std::int64_t words_in(std::int64_t terms) const {
    return terms * weights_.type.bits / 32;
  }

  // The words, the scales and the zeros. Both kernels read this one form, so it is stored once.
  std::vector<Id> panels() {
    const auto in_panels = [&](Id x) {
      const Dim length = product_of(b_.shape(x)) / count_;
      return b_.transpose(b_.reshape(x, {count_ / width_, width_, length}), {0, 2, 1});
    };
    return {in_panels(words_of_bytes(b_, bytes_)), in_panels(scales_),
            zeros_ ? in_panels(*zeros_) : centre()};
  }

  Builder& b_;
  const BlockedRows& weights_;
  std::int64_t count_;  // It is a multiple of `width_`.
  std::int64_t width_;
  Id bytes_;
  Id scales_;
  std::optional<Id> zeros_;
};

// A of [..., K] times the transpose of N rows. Weights with no elements stand for zeros.
Outputs lower_matmul_nbits(Builder& b, const Call& call) {
  const BlockedRows weights(call);
  const Id given = with_reals(b, call.input(0), "A");
  Dims shape = b.shape(given);
  if (shape.empty() || !guard_equal(std::exchange(shape.back(), weights.rows), weights.depth))
    fail("its A must have rows of K = {}; got {}", weights.depth, format_dims(b.shape(given)));
  const std::optional<Id> bias = call.optional_input(5);
  if (bias) with_shape(b, *bias, "bias", {weights.rows});
  if (product_of(b.shape(call.input(1))) == 0) return {plus(b, b.zeros(shape), bias)};

  std::optional<Id> owners = call.optional_input(4);
  if (owners) {
    with_rank(b, with_integers(b, *owners, "g_idx"), "g_idx", 1);
    if (guard_less(b.shape(*owners)[0], weights.depth))
      fail("its g_idx must have {} elements", weights.depth);
    owners = b.slice(*owners, 0, 0, weights.depth);
  }
  const Dim rows = product_of({shape.begin(), shape.end() - 1});
  const Id x = b.reshape(given, {rows, weights.depth});
  const bool is_direct = !owners && !guard_less(kMostDirectRows, rows);

  const std::int64_t most = std::max(kMostDequantisedWeights / weights.depth, kPanelWidth);
  std::vector<Id> parts;
  for (std::int64_t first = 0; first < weights.rows;) {
    std::int64_t count = std::min(most, weights.rows - first);
    if (count > kPanelWidth) count -= count % kPanelWidth;
    Band band(b, call, weights, first, count);
    parts.push_back(
        is_direct ? band.multiplying(x)
                  : matrix_product(b, x, owners ? band.expanded_by(*owners) : band.expanded()));
    first += count;
  }
  return {plus(b, b.reshape(b.concat(parts, 1), shape), bias)};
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
