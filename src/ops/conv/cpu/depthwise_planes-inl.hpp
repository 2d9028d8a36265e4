// A depthwise convolution that reads and writes NCHW tensors in place. Part of simd.cpp, once per
// instruction set.
//
// A strip of one vector slides down the plane. Each input row is loaded once, and added to every
// output that is still open. Loads run past a row's ends into its neighbours, and those lanes are
// masked. With a stride of 2, a load holds two neighbouring taps of each output, and the pairs are
// added up at the end.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <int kSide, int kStride>
class SlidingStrip {
 public:
  HWY_INLINE explicit SlidingStrip(const float* taps) {
    for (int r = 0; r < kSide; ++r) {
      for (int s = 0; s < kSteps; ++s) {
        const float* const first = taps + (std::int64_t{r} * kSide) + (std::int64_t{s} * kStride);
        weights_[r][s] = splat(first[0]);
        if constexpr (kStride == 2)
          weights_[r][s] = hn::OddEven(splat(is_whole(s) ? first[1] : 0), weights_[r][s]);
      }
    }
  }

  // Down the band, with the outputs from `x` on.
  template <bool kIsAtEdge>
  HWY_INLINE void slide(const DepthwiseBand& band, std::int64_t x) {
    const std::int64_t column = band.x.source(x, 0);
    if constexpr (kIsAtEdge) mask_columns(column, band.x.input);
    const Vector bias = splat(band.weights[0]);
    const auto count = static_cast<std::size_t>(band.x.output - x);
    // Each strip prefetches its share of the next band.
    const float* ahead =
        band.input + (band.input_rows * band.x.input) + (x * kStride * band.input_rows);
    Vector open[kOpen][kStride];
    for (auto& sums : open) std::fill_n(sums, kStride, splat(0));
    for (std::int64_t y = 1 - kOpen; y < band.rows; ++y) {
      HWY_UNROLL(2)
      for (int tap = kSide - kStride; tap < kSide; ++tap) {
        const std::int64_t row = (y * kStride) + tap - band.padding_rows;
        if (static_cast<std::uint64_t>(row) >= static_cast<std::uint64_t>(band.input_rows))
          continue;
        add_row<kIsAtEdge>(band.input + (row * band.x.input) + column, tap, open);
        for (int i = 0; i < kStride * kLanes; i += kLine) __builtin_prefetch(ahead + i, 0, 2);
        ahead += kStride * kLanes;
      }
      if (y >= 0) {
        const std::int64_t place = (y * band.x.output) + x;
        Vector sum = hn::Add(add_up(Floats(), open[0]), bias);
        if (band.residual != nullptr) sum = hn::Add(sum, load_some(band.residual + place, count));
        store_some(clamp_numbers(sum, band.clamp), band.output + place, count);
      }
      HWY_UNROLL(7)
      for (int o = 0; o < kOpen; ++o) {
        for (int v = 0; v < kStride; ++v) open[o][v] = o + 1 < kOpen ? open[o + 1][v] : splat(0);
      }
    }
  }

 private:
  static constexpr int kSteps = ceil_div(kSide, kStride);  // Across a window.
  static constexpr int kOpen = kSteps;                     // Output rows that one input row feeds.

  static constexpr bool is_whole(int step) { return (step + 1) * kStride <= kSide; }

  HWY_INLINE void mask_columns(std::int64_t column, std::int64_t width) {
    constexpr hn::RebindToUnsigned<Floats> kTag;
    const auto set = [&](std::int64_t value)
                         HWY_ATTR { return hn::Set(kTag, static_cast<std::uint32_t>(value)); };
    const auto lane = hn::Iota(kTag, 0);
    HWY_UNROLL(7)
    for (int s = 0; s < kSteps; ++s) {
      for (int v = 0; v < kStride; ++v) {
        auto inside = hn::Lt(
            hn::Add(lane, set(column + (std::int64_t{s} * kStride) + (v * kLanes))), set(width));
        if (!is_whole(s)) inside = hn::AndNot(hn::TestBit(lane, set(1)), inside);
        inside_[s][v] = hn::RebindMask(Floats(), inside);
      }
    }
  }

  // Zero outside the image and the window, since a weight of zero would not hide a NaN.
  template <bool kIsAtEdge>
  [[nodiscard]] HWY_INLINE Vector load(const float* row, int step, int vector) const {
    const Vector input =
        hn::LoadU(Floats(), row + (std::int64_t{step} * kStride) + (vector * kLanes));
    if constexpr (kIsAtEdge) {
      return hn::IfThenElseZero(inside_[step][vector], input);
    } else {
      return is_whole(step) ? input : hn::OddEven(splat(0), input);
    }
  }

  // `tap` is the row's place in the window of the oldest open output.
  template <bool kIsAtEdge>
  HWY_INLINE void add_row(const float* row, int tap, Vector (&open)[kOpen][kStride]) const {
    HWY_UNROLL(7)
    for (int s = 0; s < kSteps; ++s) {
      HWY_UNROLL(2)
      for (int v = 0; v < kStride; ++v) {
        const Vector input = load<kIsAtEdge>(row, s, v);
        HWY_UNROLL(7)
        for (int o = 0; o < kOpen; ++o) {
          if (tap >= o * kStride)
            open[o][v] = hn::MulAdd(input, weights_[tap - (o * kStride)][s], open[o][v]);
        }
      }
    }
  }

  template <class Tag>
  static HWY_INLINE Vector add_up(Tag tag, const Vector (&sums)[kStride]) {
    if constexpr (kStride == 1) {
      return sums[0];
    } else {
      return hn::Add(ConcatEven(tag, sums[1], sums[0]), ConcatOdd(tag, sums[1], sums[0]));
    }
  }

  Vector weights_[kSide][kSteps];
  hn::Mask<Floats> inside_[kSteps][kStride];
};

template <int kSide, int kStride>
void slide_strips(const DepthwiseBand& given) {
  const DepthwiseBand band = given;  // No store can change a copy, so it stays in registers.
  SlidingStrip<kSide, kStride> strip(band.weights + 1);
  // A partial store is slow, so the last strip overlaps the one before, unless that adds twice.
  const bool overlaps = band.x.output >= kLanes && band.residual != band.output;
  for (std::int64_t next = 0; next < band.x.output; next += kLanes) {
    const std::int64_t x = overlaps ? std::min(next, band.x.output - kLanes) : next;
    if (band.x.reads_padding(x, kLanes)) {
      strip.template slide<true>(band, x);
    } else {
      strip.template slide<false>(band, x);
    }
  }
}

inline void convolve_band(const DepthwiseBand& band) {
  constexpr int kLonger = kLanes > 1 ? 2 : 1;
  static constexpr std::array kBySide{std::array{slide_strips<3, 1>, slide_strips<3, kLonger>},
                                      std::array{slide_strips<5, 1>, slide_strips<5, kLonger>},
                                      std::array{slide_strips<7, 1>, slide_strips<7, kLonger>}};
  kBySide[static_cast<std::size_t>((band.x.kernel - 3) / 2)][band.x.stride == 2 ? 1 : 0](band);
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
