// A depthwise convolution that reads and writes NHWC tensors in place. Part of simd.cpp, once per
// instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The taps of one output that lie inside the image.
struct InnerTaps {
  const float* input;  // Of the first.
  std::int64_t first;
  std::int64_t rows;
  std::int64_t columns;
};

// Whole vectors, or else one of `count` channels.
template <int kVectors, bool kIsPartial>
HWY_INLINE void convolve_channels(const DepthwiseRow& row, const InnerTaps& taps,
                                  std::int64_t channel, std::int64_t place, std::size_t count) {
  constexpr Floats kTag;
  const auto load = [&](const float* from) HWY_ATTR {
    return kIsPartial ? load_some(from, count) : hn::LoadU(kTag, from);
  };
  const float* weights[kVectors];
  Vector sums[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    const auto own = static_cast<std::size_t>(channel + (v * kLanes));
    const float* const bias = row.weights + (own / kLine * row.panel_floats) + (own % kLine);
    sums[v] = hn::Load(kTag, bias);
    weights[v] = bias + ((1 + taps.first) * kLine);
  }
  for (std::int64_t r = 0; r < taps.rows; ++r) {
    const float* input = taps.input + (r * row.row_step) + channel;
    const std::int64_t first = r * row.x.kernel * kLine;
    for (std::int64_t tap = first; tap < first + (taps.columns * kLine); tap += kLine) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(load(input + (v * kLanes)), hn::Load(kTag, weights[v] + tap), sums[v]);
      input += row.x.dilation * row.channels;
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    const std::int64_t at = place + channel + (v * kLanes);
    Vector x = row.residual != nullptr ? hn::Add(sums[v], load(row.residual + at)) : sums[v];
    x = hn::IfThenElse(hn::IsNaN(x), x, apply(row.activation, x));
    if constexpr (kIsPartial) {
      store_some(x, row.output + at, count);
    } else {
      hn::StoreU(x, kTag, row.output + at);
    }
  }
}

inline void convolve_row(const DepthwiseRow& given) {
  const DepthwiseRow row = given;  // No store can change a copy, so it stays in registers.
  for (std::int64_t x = 0; x < row.x.output; ++x) {
    const auto [first, columns] = row.x.taps_inside(x);
    const InnerTaps taps{row.input + (columns > 0 ? row.x.source(x, first) * row.channels : 0),
                         row.first_tap + first, columns > 0 ? row.rows : 0, columns};
    const std::int64_t place = x * row.channels;
    std::int64_t channel = 0;
    for (; channel + (4 * kLanes) <= row.channels; channel += 4 * kLanes)
      convolve_channels<4, false>(row, taps, channel, place, 0);
    for (; channel + (2 * kLanes) <= row.channels; channel += 2 * kLanes)
      convolve_channels<2, false>(row, taps, channel, place, 0);
    for (; channel < row.channels; channel += kLanes)
      convolve_channels<1, true>(row, taps, channel, place,
                                 static_cast<std::size_t>(row.channels - channel));
  }
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
