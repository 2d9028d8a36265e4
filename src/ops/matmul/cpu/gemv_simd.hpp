// The inner loops of gemv.cpp, compiled for every instruction set.
#pragma once

#include <cstdint>

#include "device/capabilities.hpp"

namespace sporkle::matmul {

/// sums[column] = the sum of a[term] times B's element for that term and column. B is read in
/// place, and nothing outside it.
struct VectorProduct {
  const float* a;
  const float* b;
  std::int64_t pitch;
  std::int64_t terms;
  std::int64_t columns;
  float* sums;
};

struct GemvKernels {
  void (*by_rows)(const VectorProduct&);     ///< B is [term][column].
  void (*by_columns)(const VectorProduct&);  ///< B is [column][term]. Each lane has its own sum.
};

const GemvKernels& gemv_kernels(hal::Simd simd);

}  // namespace sporkle::matmul
