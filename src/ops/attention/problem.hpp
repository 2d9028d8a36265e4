// Scaled dot-product attention, as its kernels see it. For each head:
//
//   output = softmax(masks(scale * queries * transpose(keys))) * values
//
// The scores are float32 whatever the operands are, and no kernel stores them.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "core/math.hpp"
#include "plan/recipe.hpp"
#include "sporkle/types.hpp"

namespace sporkle::attention {

constexpr std::size_t kMostMasks = 3;
constexpr std::size_t kBatchAxes = 3;

constexpr plan::Slot kQueries = 0;
constexpr plan::Slot kKeys = 1;
constexpr plan::Slot kValues = 2;
constexpr plan::Slot kMasks = 3;  ///< The first of them.
constexpr plan::Slot kOutput = kMasks + kMostMasks;

/// What an operand with an element for each query and key does to their score.
struct Mask {
  enum class Kind : std::uint8_t {
    none,
    bias,         ///< A real, which is added.
    penalty,      ///< A boolean. Where it hides the key, `fill` is added.
    replacement,  ///< A boolean. Where it hides the key, `fill` becomes the score.
    window,       ///< An int32: the query's place among the keys. Far from it, `fill` is added.
  };

  Kind kind = Kind::none;
  bool hides_if = false;  ///< The truth that hides a key.
  float fill = -std::numeric_limits<float>::infinity();
  std::int32_t before = INT32_MAX;  ///< How far a window reaches. Causal attention has 0 after.
  std::int32_t after = INT32_MAX;
  DType dtype = DType::float32;

  bool operator==(const Mask&) const = default;
};

/// What a query gets whose softmax is NaN, as it is when every key has a score of -infinity.
enum class Guard : std::uint8_t {
  none,
  blind_rows,  ///< Zeros, if the masks alone give every key -infinity. This is ONNX's rule.
  nan_rows,    ///< Weights of zero, whatever the cause. This is how PyTorch exports its own.
};

/// Where an operand's elements lie, counted in elements from the start of its binding. No stride is
/// negative, and zero broadcasts. A mask has a row for each query and a column for each key. The
/// others have a row for each token, whose columns are neighbours.
struct Strides {
  std::int64_t offset = 0;
  std::array<std::int64_t, kBatchAxes> batch{};
  std::int64_t row = 0;
  std::int64_t column = 0;

  bool operator==(const Strides&) const = default;
};

/// Every extent is at least 1. Heads that share their keys and values do so by a stride of zero.
struct Problem {
  std::array<std::int64_t, kBatchAxes> batch{1, 1, 1};
  std::int64_t queries = 1;
  std::int64_t keys = 1;
  std::int64_t depth = 1;                      ///< The size of a head of queries or keys.
  std::int64_t value_depth = 1;                ///< That of a head of values or outputs.
  std::array<Strides, kOutput + 1> strides{};  ///< By slot.
  std::array<Mask, kMostMasks> masks{};        ///< They apply in this order.
  float scale = 1;
  Guard guard = Guard::none;
  DType dtype = DType::float32;      ///< Of the queries and the output.
  DType key_dtype = DType::float32;  ///< Of the keys and the values.
  Precision precision = Precision::strict;
  /// So many elements can be read at once: 1, 2, 4 or 8. It divides both depths, and the offsets
  /// and the strides of all operands but the masks.
  std::int64_t alignment = 1;

  bool operator==(const Problem&) const = default;

  [[nodiscard]] std::int64_t heads() const { return batch[0] * batch[1] * batch[2]; }
  [[nodiscard]] std::int64_t rows() const { return heads() * queries; }
  [[nodiscard]] bool has(plan::Slot slot) const {
    return slot < kMasks || slot == kOutput || masks.at(slot - kMasks).kind != Mask::Kind::none;
  }
  /// All of them, with plan::kAbsent for those that it lacks.
  [[nodiscard]] std::vector<plan::Slot> slots() const;
  [[nodiscard]] std::int64_t count_masks() const;
  /// Whether a kernel may leave the scores unscaled, and scale their differences from the largest.
  [[nodiscard]] bool scales_differences() const {
    return count_masks() == 0 && scale > 0x1p-20F && scale < 0x1p20F;
  }
  [[nodiscard]] DType dtype_of(plan::Slot slot) const;
  /// The rows and the columns of one head.
  [[nodiscard]] std::array<std::int64_t, 2> matrix_of(plan::Slot slot) const;
  /// Where a head begins. Heads count through the last batch axis first.
  [[nodiscard]] std::int64_t start(plan::Slot slot, std::int64_t head) const;
  /// The elements from the start of the binding to the operand's last.
  [[nodiscard]] std::int64_t reach(plan::Slot slot) const;
  /// Of all the operands, with what is broadcast counted once.
  [[nodiscard]] double bytes() const;

  /// Sets the greatest alignment that holds.
  void align();
  /// Makes every operand dense along the axes that it is not broadcast along.
  void make_dense();
  /// What stays the same as the sizes change. It is no problem that could run.
  [[nodiscard]] Problem form() const;
};

}  // namespace sporkle::attention
