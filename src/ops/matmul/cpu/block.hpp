// What the CPU's kernels share: the block of outputs that a workgroup takes, and its way in and
// out.
#pragma once

#include <cstdint>

#include "device/source.hpp"
#include "ops/conv/cpu/simd.hpp"
#include "ops/matmul/problem.hpp"

namespace sporkle::matmul {

using Range = conv::Axis::Range;

struct Block {
  std::int64_t product;
  Range rows;
  Range columns;
};

/// Covers the output with blocks of this size, which are cut short at the edges.
struct BlockGrid {
  std::int64_t rows;
  std::int64_t columns;

  [[nodiscard]] std::int64_t count(const Problem& problem) const;
  /// Consecutive blocks share their rows.
  [[nodiscard]] Block at(const Problem& problem, std::int64_t index) const;
};

/// A part of one of an operand's matrices.
struct Submatrix {
  const void* first;
  DType dtype;
  Strides strides;
  std::int64_t rows;
  std::int64_t columns;

  static Submatrix of_a(const Problem& problem, const hal::NativeKernel::Buffers& buffers,
                        const Block& block, Range terms);
  static Submatrix of_b(const Problem& problem, const hal::NativeKernel::Buffers& buffers,
                        const Block& block, Range terms);

  [[nodiscard]] Submatrix transposed() const {
    return {first, dtype, {{}, strides.leading, !strides.is_transposed}, columns, rows};
  }

  /// As float32 rows, `pitch` apart.
  void copy(const conv::SimdKernels& simd, float* to, std::int64_t pitch) const;

  struct Rows {
    const float* first;
    std::int64_t pitch;
  };
  [[nodiscard]] bool is_float_rows() const {
    return dtype == DType::float32 && !strides.is_transposed;
  }
  /// In place if it is_float_rows(), or else copied to `spare`, `pitch` apart.
  Rows as_rows(const conv::SimdKernels& simd, float* spare, std::int64_t pitch) const;
};

/// Takes a block's sums, whose rows are `pitch` apart, through the epilogue and stores them.
/// `spare` has room for one row.
void finish(const conv::SimdKernels& simd, const Problem& problem,
            const hal::NativeKernel::Buffers& buffers, const Block& block, float* sums,
            std::int64_t pitch, float* spare);

}  // namespace sporkle::matmul
