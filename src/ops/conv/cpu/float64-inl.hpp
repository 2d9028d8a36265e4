// The float64 microkernel. Part of simd.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
constexpr std::int64_t kDoubleLanes = hn::MaxLanes(Doubles());

template <int kFilters, int kVectors>
void multiply_float64_block(const Float64Product& product, std::int64_t filter,
                            std::int64_t pixel) {
  constexpr Doubles kTag;
  const auto place = [&](int f, int v) {
    return ((filter + f) * Float64Product::kPixels) + pixel + (v * kDoubleLanes);
  };
  hn::Vec<Doubles> sums[kFilters][kVectors];
  for_each_sum(sums, [&](auto& sum, int f, int v)
                         HWY_ATTR { sum = hn::Load(kTag, product.carries + place(f, v)); });
  const double* windows = product.windows + pixel;
  const double* weights = product.weights + (filter * product.filter_stride);
  for (std::int64_t term = 0; term < product.terms; ++term) {
    for_each_sum(sums, [&](auto& sum, int f, int v) HWY_ATTR {
      sum = hn::MulAdd(hn::Load(kTag, windows + (v * kDoubleLanes)),
                       hn::Set(kTag, weights[f * product.filter_stride]), sum);
    });
    windows += Float64Product::kPixels;
    weights += product.term_stride;
  }
  for_each_sum(sums, [&](auto& sum, int f, int v) HWY_ATTR {
    const auto total = hn::Load(kTag, product.totals + place(f, v));
    const auto rounded = hn::Add(total, sum);
    const auto lost = hn::Add(hn::Sub(total, rounded), sum);
    hn::Store(rounded, kTag, product.totals + place(f, v));
    hn::Store(hn::IfThenElseZero(hn::IsFinite(rounded), lost), kTag, product.carries + place(f, v));
  });
}

template <int kFilters>
void multiply_float64_filters(const Float64Product& product, std::int64_t filter) {
  constexpr std::int64_t kWidth = kMaxVectors * kDoubleLanes;
  std::int64_t pixel = 0;
  for (; pixel + kWidth - kDoubleLanes < product.pixels; pixel += kWidth)
    multiply_float64_block<kFilters, kMaxVectors>(product, filter, pixel);
  for (; pixel < product.pixels; pixel += kDoubleLanes)
    multiply_float64_block<kFilters, 1>(product, filter, pixel);
}

inline void multiply_float64(const Float64Product& product) {
  constexpr int kFilters = 6;
  std::int64_t filter = 0;
  for (; filter + kFilters <= product.filters; filter += kFilters)
    multiply_float64_filters<kFilters>(product, filter);
  for (; filter < product.filters; ++filter) multiply_float64_filters<1>(product, filter);
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
