#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/gemm/summation.hpp"

namespace sporkle::conv {

/// The running totals of `count` sums, to which the caller adds one block after another in
/// `recent`. Every kPlainBlocks blocks, they move on to float64 in `earlier`.
struct Totals {
  /// The room that `earlier` needs.
  static constexpr std::size_t bytes_for(std::int64_t count, std::int64_t blocks) {
    return blocks > linalg::kPlainBlocks ? static_cast<std::size_t>(count) * sizeof(double) : 0;
  }

  float* recent;
  double* earlier;
  std::int64_t count;

  /// Blocks count from zero. From the last one on, `recent` holds the whole totals.
  void before_block(std::int64_t block, bool is_last) const {
    if (block >= linalg::kPlainBlocks && (is_last || block % linalg::kPlainBlocks == 0))
      carry(block == linalg::kPlainBlocks, is_last);
  }

 private:
  void carry(bool is_first, bool is_last) const;
};

}  // namespace sporkle::conv
