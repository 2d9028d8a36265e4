// The inner loops of the CPU's softmax, compiled for every instruction set.
#pragma once

#include <cstdint>

#include "ops/attention/problem.hpp"

namespace sporkle::attention {

/// Floats in aligned rows of whole vectors. Each column has a softmax of its own.
struct Columns {
  float* values;
  std::int64_t rows;
  std::int64_t width;
};

/// The other arrays are as aligned. They have a float for each column, unless they say otherwise.
struct SoftmaxKernels {
  /// `elements` has one for each score: a bias, or else 1 where the mask hides the key and 0
  /// elsewhere. The scores are first multiplied by `scale`.
  void (*apply_mask)(const Columns& scores, float scale, const Mask& mask, const float* elements);
  /// A NaN never becomes a peak.
  void (*raise_peaks)(const Columns& scores, float* peaks);
  /// Turns each score into its weight, exp((score - centre) * scale), and sums those. If it
  /// `guards`, a weight that is not finite becomes zero once it has been added.
  void (*weigh)(const Columns& scores, const float* centres, float scale, bool guards, float* sums);
  /// totals = totals * factors + sums, where there is a total for each sum.
  void (*accumulate)(const Columns& sums, const double* factors, double* totals);
};

const SoftmaxKernels& softmax_kernels(hal::Simd simd);

}  // namespace sporkle::attention
