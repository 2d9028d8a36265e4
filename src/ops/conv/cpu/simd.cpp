// Highway includes this file again for each instruction set.
#include "ops/conv/cpu/simd.hpp"

#include <algorithm>
#include <cstring>
#include <numbers>
#include <type_traits>
#include <utility>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "device/highway.hpp"
#include "ops/conv/cpu/totals.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/cpu/simd.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

// Each group uses those before it.
#include "ops/conv/cpu/vector-inl.hpp"

#include "ops/conv/cpu/activate-inl.hpp"
#include "ops/conv/cpu/move-inl.hpp"
#include "ops/conv/cpu/sum-inl.hpp"
#include "ops/conv/cpu/winograd-inl.hpp"

#include "ops/conv/cpu/depthwise-inl.hpp"
#include "ops/conv/cpu/depthwise_planes-inl.hpp"
#include "ops/conv/cpu/multiply-inl.hpp"

#include "ops/conv/cpu/codes-inl.hpp"
#include "ops/conv/cpu/float64-inl.hpp"
#include "ops/conv/cpu/planes-inl.hpp"

namespace sporkle::conv::HWY_NAMESPACE {

namespace {

const SimdKernels& kernels() {
  constexpr hal::Simd kWide = kLanes == kLine ? hal::Simd::avx512 : hal::Simd::avx2;
  static constexpr SimdKernels kKernels{
      .level = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 ? kWide : hal::Simd::baseline,
      .lanes = kLanes,
      .max_vectors = kMaxVectors,
      .multiply_panel = multiply_panel,
      .multiply_lines = multiply_lines,
      .multiply_planes = multiply_planes<>,
      .multiply_float64 = multiply_float64,
      .widen_codes = widen_codes,
      .multiply_codes = multiply_codes,
      .requantise = requantise,
      .convolve_row = convolve_row,
      .convolve_band = convolve_band,
      .transform_weights = transform_weights,
      .transform_input = transform<true>,
      .transform_output = transform<false>,
      .load = load,
      .store = store,
      .activate = activate};
  return kKernels;
}

}  // namespace

}  // namespace sporkle::conv::HWY_NAMESPACE

#if HWY_ONCE
namespace sporkle::conv {

const SimdKernels& simd_kernels(hal::Simd simd) {
  return SPORKLE_FOR_SIMD(simd, kernels)();
}

}  // namespace sporkle::conv
#endif
