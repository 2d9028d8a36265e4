// A depthwise convolution that reads and writes NHWC tensors in place. Part of simd.cpp, once per
// instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The taps inside the image, which are the same for some neighbouring outputs.
struct InnerTaps {
  const float* input;  // Of the first tap, for the first output.
  std::int64_t first;
  std::int64_t rows;
  std::int64_t columns;
};

// Whole vectors, or else one of `count` channels.
template <int kPixels, int kVectors, bool kIsPartial>
HWY_INLINE void convolve_channels(const DepthwiseRow& row, const InnerTaps& taps,
                                  std::int64_t channel, std::int64_t place, std::size_t count) {
  constexpr Floats kTag;
  const auto load = [&](const float* from) HWY_ATTR {
    return kIsPartial ? load_some(from, count) : hn::LoadU(kTag, from);
  };
  const float* weights[kVectors];
  Vector sums[kPixels][kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    const auto own = static_cast<std::size_t>(channel + (v * kLanes));
    const float* const bias = row.weights + (own / kLine * row.panel_floats) + (own % kLine);
    HWY_UNROLL(4)
    for (int p = 0; p < kPixels; ++p) sums[p][v] = hn::Load(kTag, bias);
    weights[v] = bias + ((1 + taps.first) * kLine);
  }
  const std::int64_t pixel_step = row.x.stride * row.channels;
  for (std::int64_t r = 0; r < taps.rows; ++r) {
    const float* input = taps.input + (r * row.row_step) + channel;
    const std::int64_t first = r * row.x.kernel * kLine;
    for (std::int64_t tap = first; tap < first + (taps.columns * kLine); tap += kLine) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const Vector weight = hn::Load(kTag, weights[v] + tap);
        HWY_UNROLL(4)
        for (int p = 0; p < kPixels; ++p)
          sums[p][v] =
              hn::MulAdd(load(input + (p * pixel_step) + (v * kLanes)), weight, sums[p][v]);
      }
      input += row.x.dilation * row.channels;
    }
  }
  HWY_UNROLL(4)
  for (int p = 0; p < kPixels; ++p) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const std::int64_t at = place + (p * row.channels) + channel + (v * kLanes);
      const Vector x =
          row.residual != nullptr ? hn::Add(sums[p][v], load(row.residual + at)) : sums[p][v];
      store_some(clamp_numbers(x, row.clamp), row.output + at, kIsPartial ? count : kLanes);
    }
  }
}

template <int kPixels>
HWY_INLINE void convolve_pixels(const DepthwiseRow& row, std::int64_t x) {
  const auto [first, columns] = row.x.taps_inside(x);
  const InnerTaps taps{row.input + (columns > 0 ? row.x.source(x, first) * row.channels : 0),
                       row.first_tap + first, columns > 0 ? row.rows : 0, columns};
  const std::int64_t place = x * row.channels;
  std::int64_t channel = 0;
  if constexpr (kPixels == 1) {
    for (; channel + (4 * kLanes) <= row.channels; channel += 4 * kLanes)
      convolve_channels<1, 4, false>(row, taps, channel, place, 0);
  }
  for (; channel + (2 * kLanes) <= row.channels; channel += 2 * kLanes)
    convolve_channels<kPixels, 2, false>(row, taps, channel, place, 0);
  for (; channel < row.channels; channel += kLanes)
    convolve_channels<kPixels, 1, true>(row, taps, channel, place,
                                        static_cast<std::size_t>(row.channels - channel));
}

inline void convolve_row(const DepthwiseRow& given) {
  constexpr int kTogether = 4;
  const DepthwiseRow row = given;  // No store can change a copy, so it stays in registers.
  for (std::int64_t x = 0; x < row.x.output;) {
    if (x + kTogether <= row.x.output && !row.x.reads_padding(x, kTogether)) {
      convolve_pixels<kTogether>(row, x);
      x += kTogether;
    } else {
      convolve_pixels<1>(row, x++);
    }
  }
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
