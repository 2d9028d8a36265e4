// Highway includes this file again for each instruction set.
#include "ops/attention/cpu/simd.hpp"

#include <algorithm>
#include <numbers>
#include <type_traits>

#include "device/highway.hpp"
#include "ops/conv/cpu/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/attention/cpu/simd.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "ops/conv/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sporkle::attention::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using conv::HWY_NAMESPACE::exp_of_negative;
using conv::HWY_NAMESPACE::kLanes;
using conv::HWY_NAMESPACE::splat;
using conv::HWY_NAMESPACE::Vector;

constexpr conv::HWY_NAMESPACE::Floats kTag;

// Calls `visit` with the address of each vector of one column, and which of four turns it is. The
// turns' results do not wait for each other.
template <class Visit>
HWY_INLINE void down_column(const Columns block, std::int64_t column, const Visit& visit) {
  float* at = block.values + column;  // NOLINT(misc-const-correctness): some visitors write.
  std::int64_t row = 0;
  for (; row + 4 <= block.rows; row += 4) {
    HWY_UNROLL(4)
    for (int turn = 0; turn < 4; ++turn, at += block.width) visit(at, turn);
  }
  for (; row < block.rows; ++row, at += block.width) visit(at, 0);
}

void apply_mask(const Columns& scores, float scale, const Mask& mask, const float* elements) {
  const bool is_bias = mask.kind == Mask::Kind::bias;
  const bool replaces = mask.kind == Mask::Kind::replacement;
  const Vector fill = splat(mask.fill);
  float* const values = scores.values;
  for (std::int64_t i = 0, end = scores.rows * scores.width; i < end; i += kLanes) {
    const Vector score = hn::Mul(hn::Load(kTag, values + i), splat(scale));
    const Vector element = hn::Load(kTag, elements + i);
    hn::Store(is_bias ? hn::Add(score, element)
                      : hn::IfThenElse(hn::Eq(element, splat(0)), score,
                                       replaces ? fill : hn::Add(score, fill)),
              kTag, values + i);
  }
}

HWY_INLINE Vector higher(Vector peak, Vector score) {
  return hn::IfThenElse(hn::Gt(score, peak), score, peak);
}

void raise_peaks(const Columns& scores, float* peaks) {
  for (std::int64_t column = 0; column < scores.width; column += kLanes) {
    const Vector first = hn::Load(kTag, peaks + column);
    Vector own[4] = {first, first, first, first};
    down_column(scores, column, [&](const float* at, int turn) HWY_ATTR {
      own[turn] = higher(own[turn], hn::Load(kTag, at));
    });
    hn::Store(higher(higher(own[0], own[1]), higher(own[2], own[3])), kTag, peaks + column);
  }
}

// No finite exponent is positive.
HWY_INLINE Vector weight_of(Vector exponent) {
  return hn::IfThenElse(hn::Le(exponent, splat(0)), exp_of_negative(exponent), exponent);
}

void weigh(const Columns& scores, const float* centres, float scale, bool guards, float* sums) {
  for (std::int64_t column = 0; column < scores.width; column += kLanes) {
    const Vector centre = hn::Load(kTag, centres + column);
    Vector own[4] = {splat(0), splat(0), splat(0), splat(0)};
    down_column(scores, column, [&](float* at, int turn) HWY_ATTR {
      const Vector weight = weight_of(hn::Mul(hn::Sub(hn::Load(kTag, at), centre), splat(scale)));
      own[turn] = hn::Add(own[turn], weight);
      hn::Store(guards ? hn::IfThenElseZero(hn::Lt(weight, splat(2)), weight) : weight, kTag, at);
    });
    hn::Store(hn::Add(hn::Add(own[0], own[1]), hn::Add(own[2], own[3])), kTag, sums + column);
  }
}

void accumulate(const Columns& sums, const double* __restrict factors, double* __restrict totals) {
  const auto [values, rows, width] = sums;
  for (std::int64_t first = 0; first < rows * width; first += width) {
    for (std::int64_t i = 0; i < width; ++i)
      totals[first + i] = (totals[first + i] * factors[i]) + values[first + i];
  }
}

}  // namespace
}  // namespace sporkle::attention::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace sporkle::attention::HWY_NAMESPACE {
namespace {

const SoftmaxKernels& kernels() {
  static constexpr SoftmaxKernels kKernels{.apply_mask = apply_mask,
                                           .raise_peaks = raise_peaks,
                                           .weigh = weigh,
                                           .accumulate = accumulate};
  return kKernels;
}

}  // namespace
}  // namespace sporkle::attention::HWY_NAMESPACE

#if HWY_ONCE
namespace sporkle::attention {

const SoftmaxKernels& softmax_kernels(hal::Simd simd) {
  return SPORKLE_FOR_SIMD(simd, kernels)();
}

}  // namespace sporkle::attention
#endif
