// The online softmax on the CPU. As a query's scores go by, it keeps their peak, and the total of
// their weights against that peak. When the peak rises, what has been summed shrinks to match.
#pragma once

#include <array>
#include <cstdint>

#include "ops/attention/cpu/simd.hpp"
#include "ops/conv/cpu/simd.hpp"

namespace sporkle::attention {

/// The softmax of some queries of one head. Their scores are [key][pitch], so that vectors run
/// along the queries. With a pitch of 1 there is one query, and they run along the keys.
class OnlineSoftmax {
 public:
  static constexpr std::int64_t kMostQueries = 64;
  using Range = conv::Axis::Range;

  /// The pitch is 1, or whole vectors. All the arguments must outlive it.
  OnlineSoftmax(const Problem& problem, hal::Simd simd, const hal::NativeKernel::Buffers& buffers,
                std::int64_t head, Range queries, std::int64_t pitch);

  /// Turns the queries' products with those keys into their weights. `elements` and `spare` have as
  /// much room as the products. All are aligned to a line, and have whole lines.
  void weigh(Range keys, float* products, float* elements, float* spare);

  /// For each query: by how much the last keys have shrunk the earlier weights.
  [[nodiscard]] const double* factors() const { return factors_.data(); }

  /// Gives the outputs from the weighted sums of the values. Both are [column][pitch].
  void normalise(const double* sums, float* outputs) const;

 private:
  template <class T>
  using ByQuery = std::array<T, kMostQueries>;

  void fetch_mask(plan::Slot slot, Range keys, float* elements) const;
  void apply_masks(Range keys, const Columns& scores, float scale, float* spare) const;
  void find_seeing_queries(Range keys, const Columns& spare, float* elements);

  const Problem& problem_;
  const conv::SimdKernels& simd_;
  const SoftmaxKernels& kernels_;
  const hal::NativeKernel::Buffers& buffers_;
  std::int64_t head_;
  Range queries_;
  std::int64_t pitch_;
  alignas(64) ByQuery<float> peaks_{};
  alignas(64) ByQuery<float> centres_{};
  ByQuery<double> factors_{};
  ByQuery<double> totals_{};
  ByQuery<bool> sees_{};  // Whether the masks have left it a key.
};

}  // namespace sporkle::attention
