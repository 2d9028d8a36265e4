// Highway includes this file again for each instruction set.
#include "ops/matmul/cpu/gemv_simd.hpp"

#include <algorithm>
#include <numbers>
#include <type_traits>

#include "device/highway.hpp"
#include "ops/conv/cpu/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/matmul/cpu/gemv_simd.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "ops/conv/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sporkle::matmul::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using conv::HWY_NAMESPACE::Floats;
using conv::HWY_NAMESPACE::kLanes;
using conv::HWY_NAMESPACE::load_some;
using conv::HWY_NAMESPACE::splat;
using conv::HWY_NAMESPACE::store_some;
using conv::HWY_NAMESPACE::Vector;

// So many lines of B stream past at once.
constexpr int kLines = 8;

template <int kTerms>
HWY_INLINE void add_rows(const VectorProduct& p, std::int64_t first) {
  Vector factors[kTerms];
  HWY_UNROLL(8)
  for (int i = 0; i < kTerms; ++i) factors[i] = splat(p.a[first + i]);
  const float* const rows = p.b + (first * p.pitch);
  for (std::int64_t column = 0; column < p.columns; column += kLanes) {
    const auto left = static_cast<std::size_t>(p.columns - column);
    Vector sum = load_some(p.sums + column, left);
    HWY_UNROLL(8)
    for (int i = 0; i < kTerms; ++i)
      sum = hn::MulAdd(factors[i], load_some(rows + (i * p.pitch) + column, left), sum);
    store_some(sum, p.sums + column, left);
  }
}

void by_rows(const VectorProduct& given) {
  const VectorProduct product = given;  // No store can change a copy.
  std::fill_n(product.sums, product.columns, 0.0F);
  std::int64_t term = 0;
  for (; term + kLines <= product.terms; term += kLines) add_rows<kLines>(product, term);
  for (; term < product.terms; ++term) add_rows<1>(product, term);
}

template <int kColumns>
HWY_INLINE void dot_columns(const VectorProduct& p, std::int64_t first) {
  Vector sums[kColumns];
  HWY_UNROLL(8)
  for (int i = 0; i < kColumns; ++i) sums[i] = splat(0);
  const float* const columns = p.b + (first * p.pitch);
  for (std::int64_t term = 0; term < p.terms; term += kLanes) {
    const auto left = static_cast<std::size_t>(p.terms - term);
    const Vector factors = load_some(p.a + term, left);
    HWY_UNROLL(8)
    for (int i = 0; i < kColumns; ++i)
      sums[i] = hn::MulAdd(factors, load_some(columns + (i * p.pitch) + term, left), sums[i]);
  }
  HWY_UNROLL(8)
  for (int i = 0; i < kColumns; ++i)
    p.sums[first + i] = hn::GetLane(hn::SumOfLanes(Floats(), sums[i]));
}

void by_columns(const VectorProduct& product) {
  std::int64_t column = 0;
  for (; column + kLines <= product.columns; column += kLines) dot_columns<kLines>(product, column);
  for (; column < product.columns; ++column) dot_columns<1>(product, column);
}

}  // namespace
}  // namespace sporkle::matmul::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace sporkle::matmul::HWY_NAMESPACE {
namespace {

const GemvKernels& kernels() {
  static constexpr GemvKernels kKernels{.by_rows = by_rows, .by_columns = by_columns};
  return kKernels;
}

}  // namespace
}  // namespace sporkle::matmul::HWY_NAMESPACE

#if HWY_ONCE
namespace sporkle::matmul {

const GemvKernels& gemv_kernels(hal::Simd simd) {
  return SPORKLE_FOR_SIMD(simd, kernels)();
}

}  // namespace sporkle::matmul
#endif
