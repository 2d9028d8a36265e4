#include "ops/attention/cpu/online_softmax.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/elements.hpp"

namespace sporkle::attention {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();

}  // namespace

OnlineSoftmax::OnlineSoftmax(const Problem& problem, hal::Simd simd,
                             const hal::NativeKernel::Buffers& buffers, std::int64_t head,
                             Range queries, std::int64_t pitch)
    : problem_(problem),
      simd_(conv::simd_kernels(simd)),
      kernels_(softmax_kernels(simd)),
      buffers_(buffers),
      head_(head),
      queries_(queries),
      pitch_(pitch) {
  peaks_.fill(kHidden);
  centres_.fill(-kLargest);
}

// As SoftmaxKernels::apply_mask takes them. It leaves the padding as it is.
void OnlineSoftmax::fetch_mask(plan::Slot slot, Range keys, float* elements) const {
  const Mask& mask = problem_.masks.at(slot - kMasks);
  const Strides& strides = problem_.strides.at(slot);
  const std::int64_t first =
      problem_.start(slot, head_) + (queries_.first * strides.row) + (keys.first * strides.column);
  const auto gather = [&](const auto& element_at) {
    for (std::int64_t key = 0; key < keys.count; ++key) {
      float* const row = elements + (key * pitch_);
      const std::int64_t start = first + (key * strides.column);
      if (strides.row == 0) {
        std::fill_n(row, queries_.count, element_at(start, keys.first + key));
        continue;
      }
      for (std::int64_t query = 0; query < queries_.count; ++query)
        row[query] = element_at(start + (query * strides.row), keys.first + key);
    }
  };
  const void* const data = buffers_.at(slot);
  if (mask.kind == Mask::Kind::window) {
    gather([=](std::int64_t index, std::int64_t key) {
      const std::int64_t ahead = key - static_cast<const std::int32_t*>(data)[index];
      return static_cast<float>(-ahead > mask.before || ahead > mask.after);
    });
  } else if (mask.kind != Mask::Kind::bias) {
    gather([=](std::int64_t index, std::int64_t /*key*/) {
      return static_cast<float>((static_cast<const std::uint8_t*>(data)[index] != 0) ==
                                mask.hides_if);
    });
  } else if (strides.row == 0 || pitch_ == 1) {
    gather([=](std::int64_t index, std::int64_t /*key*/) {
      return load_float(data, mask.dtype, index);
    });
  } else {
    simd_.load({{1, keys.count, queries_.count}, {0, strides.column, strides.row}, {0, pitch_, 1}},
               element_at(data, mask.dtype, first), mask.dtype, elements);
  }
}

void OnlineSoftmax::apply_masks(Range keys, const Columns& scores, float scale,
                                float* spare) const {
  if (queries_.count < scores.width) std::fill_n(spare, scores.rows * scores.width, 0.0F);
  for (plan::Slot slot = kMasks; slot < kOutput && problem_.has(slot); ++slot) {
    fetch_mask(slot, keys, spare);
    kernels_.apply_mask(scores, slot == kMasks ? scale : 1, problem_.masks.at(slot - kMasks),
                        spare);
  }
}

// A query with a peak sees. For any other, the masks are applied to zeros.
void OnlineSoftmax::find_seeing_queries(Range keys, const Columns& spare, float* elements) {
  bool is_in_doubt = false;
  for (std::int64_t query = 0; query < queries_.count; ++query) {
    bool& sees = sees_.at(static_cast<std::size_t>(query));
    sees = sees || peaks_.at(static_cast<std::size_t>(query)) > kHidden;
    is_in_doubt = is_in_doubt || !sees;
  }
  if (!is_in_doubt) return;
  std::fill_n(spare.values, spare.rows * spare.width, 0.0F);
  apply_masks(keys, spare, 1, elements);
  for (std::int64_t i = 0; i < keys.count * pitch_; ++i)
    sees_.at(static_cast<std::size_t>(i % pitch_)) |= spare.values[i] != kHidden;
}

void OnlineSoftmax::weigh(Range keys, float* products, float* elements, float* spare) {
  const std::int64_t count = keys.count * pitch_;
  const std::int64_t width = pitch_ == 1 ? conv::kLine : pitch_;
  const Columns scores{products, ceil_div(count, width), width};
  const float late_scale = problem_.scales_differences() ? problem_.scale : 1;
  std::fill(products + count, products + (scores.rows * width), 0.0F);
  if (problem_.count_masks() > 0) {
    apply_masks(keys, scores, problem_.scale, elements);
  } else if (!problem_.scales_differences()) {
    for (std::int64_t i = 0; i < count; ++i) products[i] *= problem_.scale;
  }
  std::fill(products + count, products + (scores.rows * width), kHidden);

  kernels_.raise_peaks(scores, peaks_.data());
  if (pitch_ == 1) peaks_.fill(std::ranges::max(peaks_));
  if (problem_.guard == Guard::blind_rows)
    find_seeing_queries(keys, {spare, scores.rows, width}, elements);
  // A centre is finite, so that a hidden key's weight is zero even while all so far are hidden.
  for (std::size_t i = 0; std::cmp_less(i, width); ++i) {
    const float centre = std::clamp(peaks_[i], -kLargest, kLargest);
    const double rise = static_cast<double>(centre) - std::exchange(centres_[i], centre);
    factors_[i] = rise == 0 ? 1 : 0;
    if (rise > 0 && rise * late_scale < conv::kVanishes)
      factors_[i] = std::exp(static_cast<float>(-rise * late_scale));
  }

  alignas(64) ByQuery<float> sums{};
  kernels_.weigh(scores, centres_.data(), late_scale, problem_.guard == Guard::nan_rows,
                 sums.data());
  if (pitch_ == 1) sums[0] = std::accumulate(sums.begin(), sums.begin() + width, 0.0F);
  kernels_.accumulate({sums.data(), 1, pitch_}, factors_.data(), totals_.data());
}

// Weights of zero still pass on a NaN or an infinity among the values.
void OnlineSoftmax::normalise(const double* sums, float* outputs) const {
  const Guard guard = problem_.guard;
  ByQuery<double> inverses{};
  for (std::size_t query = 0; std::cmp_less(query, queries_.count); ++query) {
    const double total = totals_[query];
    const bool is_guarded = guard == Guard::nan_rows && (total == 0 || !std::isfinite(total));
    inverses[query] = is_guarded ? 0 : 1 / total;
  }
  for (std::int64_t first = 0; first < problem_.value_depth * pitch_; first += pitch_) {
    for (std::int64_t query = 0; query < pitch_; ++query) {
      outputs[first + query] =
          static_cast<float>(sums[first + query] * inverses[static_cast<std::size_t>(query)]);
    }
  }
  for (std::int64_t query = 0; guard == Guard::blind_rows && query < queries_.count; ++query) {
    if (sees_[static_cast<std::size_t>(query)]) continue;
    for (std::int64_t column = 0; column < problem_.value_depth; ++column)
      outputs[(column * pitch_) + query] = 0;
  }
}

}  // namespace sporkle::attention
