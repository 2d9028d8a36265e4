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
