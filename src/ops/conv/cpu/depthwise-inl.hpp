// A depthwise convolution that reads and writes NHWC tensors in place. Part of simd.cpp, once per
// instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The channel's taps follow it, a line apart.
HWY_INLINE const float* bias_of(const DepthwiseRow& row, std::int64_t channel) {
  const auto own = static_cast<std::size_t>(channel);
  return row.weights + (own / kLine * row.panel_floats) + (own % kLine);
}

HWY_INLINE void deliver_channels(const DepthwiseRow& row, Vector sums, std::int64_t place,
                                 std::size_t count) {
  if (row.residual != nullptr) sums = hn::Add(sums, load_some(row.residual + place, count));
  store_some(clamp_numbers(sums, row.clamp), row.output + place, count);
}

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
    const float* const bias = bias_of(row, channel + (v * kLanes));
    HWY_UNROLL(4)
    for (int p = 0; p < kPixels; ++p) sums[p][v] = hn::Load(kTag, bias);
    weights[v] = bias + ((1 + taps.first) * kLine);
  }
  const std::int64_t pixel_step = row.x.stride * row.input_pitch;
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
      input += row.x.dilation * row.input_pitch;
    }
  }
  HWY_UNROLL(4)
  for (int p = 0; p < kPixels; ++p) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const std::int64_t at = place + (p * row.channels) + channel + (v * kLanes);
      deliver_channels(row, sums[p][v], at, kIsPartial ? count : kLanes);
    }
  }
}

template <int kPixels>
HWY_INLINE void convolve_pixels(const DepthwiseRow& row, std::int64_t x) {
  const auto [first, columns] = row.x.taps_inside(x);
  const InnerTaps taps{row.input + (columns > 0 ? row.x.source(x, first) * row.input_pitch : 0),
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

inline void convolve_any_row(const DepthwiseRow& given) {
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

// Neighbouring outputs with no stride or dilation between them, whose windows share each load.
struct PixelRun {
  std::int64_t source;  // Of the first column, which may be padding.
  std::int64_t place;
  std::uint32_t columns_inside;  // A bit each.
  std::int64_t pixels;
};

// A whole vector of channels, or else the last few.
template <int kSide, bool kIsPartial>
HWY_INLINE void convolve_run(const DepthwiseRow& row, const PixelRun& run, std::int64_t channel) {
  constexpr int kPixels = DepthwiseRow::kRunPixels;
  const auto count = static_cast<std::size_t>(kIsPartial ? row.channels - channel : kLanes);
  const float* weights = bias_of(row, channel);
  Vector sums[kPixels];
  std::fill_n(sums, kPixels, hn::Load(Floats(), weights));
  weights += (1 + row.first_tap) * kLine;

  for (std::int64_t r = 0; r < row.rows; ++r, weights += kSide * kLine) {
    Vector taps[kSide];
    HWY_UNROLL(7)
    for (int s = 0; s < kSide; ++s) taps[s] = hn::Load(Floats(), weights + (s * kLine));
    std::int64_t at = (r * row.row_step) + run.source + channel;
    std::uint32_t inside = run.columns_inside;
    HWY_UNROLL(14)
    for (int column = 0; column < kPixels + kSide - 1; ++column, at += row.input_pitch) {
      asm volatile("" : "+r"(at), "+r"(inside));  // Or each column gets its own, on the stack.
      if (HWY_UNLIKELY((inside & (1U << column)) == 0)) continue;
      const Vector input = load_some(row.input + at, count);
      HWY_UNROLL(7)
      for (int s = 0; s < kSide; ++s) {
        const int p = column - s;
        if (p >= 0 && p < kPixels) sums[p] = hn::MulAdd(input, taps[s], sums[p]);
      }
    }
  }

  std::int64_t place = run.place + channel;
  HWY_UNROLL(8)
  for (int p = 0; p < kPixels; ++p, place += row.channels) {
    asm volatile("" : "+r"(place));
    if (p == run.pixels) break;
    deliver_channels(row, sums[p], place, count);
  }
}

template <int kSide>
void convolve_runs(const DepthwiseRow& given) {
  const DepthwiseRow row = given;
  for (std::int64_t x = 0; x < row.x.output; x += DepthwiseRow::kRunPixels) {
    const std::int64_t left = row.x.source(x, 0);
    const auto [first, columns] = row.x.inside(left, 1, DepthwiseRow::kRunPixels + kSide - 1);
    const PixelRun run{left * row.input_pitch, x * row.channels, ((1U << columns) - 1) << first,
                       row.x.output - x};
    std::int64_t channel = 0;
    for (; channel + kLanes <= row.channels; channel += kLanes)
      convolve_run<kSide, false>(row, run, channel);
    if (channel < row.channels) convolve_run<kSide, true>(row, run, channel);
  }
}

inline void convolve_row(const DepthwiseRow& row) {
  static constexpr std::array kBySide{convolve_runs<3>, convolve_runs<5>, convolve_runs<7>};
  if (DepthwiseRow::shares_loads(row.x)) {
    kBySide[static_cast<std::size_t>((row.x.kernel - 3) / 2)](row);
  } else {
    convolve_any_row(row);
  }
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
