// Highway includes this file again for each instruction set.
#include "ops/conv/cpu/simd.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/elements.hpp"
#include "core/math.hpp"

// What remains is AVX-512, AVX2 and the compiler's own baseline, which on AArch64 is NEON. Scalable
// sets go because the kernels keep arrays of vectors. A better target has a lower bit.
#define HWY_DISABLED_TARGETS                                                                 \
  ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | \
   HWY_RVV)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/cpu/simd.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "ops/conv/cpu/activate-inl.hpp"
#include "ops/conv/cpu/move-inl.hpp"
#include "ops/conv/cpu/multiply-inl.hpp"

namespace sporkle::conv::HWY_NAMESPACE {

constexpr SimdKernels kKernels{.lanes = kLanes,
                               .max_vectors = kMaxVectors,
                               .multiply_panel = multiply_panel,
                               .multiply_lines = multiply_lines,
                               .load = load,
                               .store = store,
                               .transpose = transpose,
                               .activate = activate};

}  // namespace sporkle::conv::HWY_NAMESPACE

#if HWY_ONCE
namespace sporkle::conv {

// Not Highway's own dispatch, which is one choice for the whole process.
const SimdKernels& simd_kernels([[maybe_unused]] hal::Simd simd) {
#if HWY_TARGETS & HWY_AVX3
  if (simd == hal::Simd::avx512) return N_AVX3::kKernels;
#endif
#if HWY_TARGETS & HWY_AVX2
  if (simd != hal::Simd::baseline) return N_AVX2::kKernels;
#endif
  return HWY_STATIC_DISPATCH(kKernels);
}

}  // namespace sporkle::conv
#endif
