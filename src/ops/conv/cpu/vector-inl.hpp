// The vector that the other parts of simd.cpp work with, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr std::int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector splat(float value) {
  return hn::Set(Floats(), value);
}

// For an x that is at most zero, within 2 units in the last place. Highway's exponential serves
// every x, and so takes longer.
HWY_INLINE Vector exp_of_negative(Vector x) {
  const Vector least = splat(-kVanishes);
  const Vector rounder = splat(0x1.8p23F + 127);  // Leaves a biased exponent in the low bits.
  const Vector bounded = hn::Max(x, least);
  const Vector shifted = hn::MulAdd(bounded, splat(std::numbers::log2e_v<float>), rounder);
  const Vector n = hn::Sub(shifted, rounder);
  constexpr float kShortLn2 = 355.0F / 512;  // Its product with n is exact.
  const Vector r = hn::MulAdd(n, splat(static_cast<float>(kShortLn2 - std::numbers::ln2)),
                              hn::MulAdd(n, splat(-kShortLn2), bounded));
  // A least-squares fit at Chebyshev nodes, in parts that do not wait for each other.
  const Vector square = hn::Mul(r, r);
  const Vector low = hn::MulAdd(r, splat(0.166665182F), splat(0.499999881F));
  const Vector high = hn::MulAdd(square, splat(0.00137511501F),
                                 hn::MulAdd(r, splat(0.00836898759F), splat(0.0416695438F)));
  const Vector excess = hn::MulAdd(hn::MulAdd(high, square, low), square, r);
  const Vector power = hn::BitCast(
      Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, least), hn::MulAdd(excess, power, power));
}

// These two touch at most `count` floats. Highway has its own only from version 1.1.
HWY_INLINE Vector load_some(const float* from, std::size_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::LoadU(Floats(), from);
#if HWY_MAJOR == 1 && HWY_MINOR == 0
  float lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return hn::LoadU(Floats(), lanes);
#else
  return hn::LoadN(Floats(), from, count);
#endif
}

HWY_INLINE void store_some(Vector x, float* to, std::size_t count) {
  if (HWY_LIKELY(count >= kLanes)) {  // A masked store takes AMD's cores a dozen cycles.
    hn::StoreU(x, Floats(), to);
    return;
  }
#if HWY_MAJOR == 1 && HWY_MINOR == 0
  float lanes[kLanes];
  hn::StoreU(x, Floats(), lanes);
  std::copy_n(lanes, count, to);
#else
  hn::StoreN(x, Floats(), to, count);
#endif
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
