// For a file that Highway compiles once per instruction set. Include it before Highway's headers.
#pragma once

#include "device/capabilities.hpp"

// What remains is AVX-512, AVX2 and the compiler's own baseline, which on AArch64 is NEON. Scalable
// sets go because the kernels keep arrays of vectors. A better target has a lower bit.
#define HWY_DISABLED_TARGETS                                                                 \
  ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | \
   HWY_RVV)

/// The address of `function` as compiled for a hal::Simd. Highway's own dispatch will not do: it is
/// one choice for the whole process.
#define SPORKLE_FOR_SIMD(simd, function)                                                    \
  ::sporkle::hal::for_simd(simd, &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                           HWY_CHOOSE_AVX3(function))

namespace sporkle::hal {

/// The last two are null where the build has no such instruction set.
template <class Function>
Function* for_simd(Simd simd, Function* baseline, std::type_identity_t<Function*> avx2,
                   std::type_identity_t<Function*> avx512) {
  if (simd == Simd::avx512 && avx512 != nullptr) return avx512;
  return simd != Simd::baseline && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace sporkle::hal
