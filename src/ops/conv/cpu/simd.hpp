// The inner loops of the CPU's convolutions. One Highway source is compiled for every instruction
// set; the code that tiles and schedules calls it through this table, and is compiled once.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "core/math.hpp"
#include "device/capabilities.hpp"
#include "ops/conv/problem.hpp"
#include "sporkle/activation.hpp"
#include "sporkle/types.hpp"

namespace sporkle::conv {

/// Floats per cache line. Every vector length divides it.
constexpr std::int64_t kLine = 16;

/// The exponential of less than minus this counts as zero, since subnormals are slow.
constexpr float kVanishes = 80;

/// A block of three axes, outermost first, in a tensor and in float32 scratch memory. Along the
/// last axis the scratch is contiguous. A tensor in the other layout is transposed on the way.
struct Box {
  std::array<std::int64_t, 3> extents;
  std::array<std::int64_t, 3> tensor_strides;
  std::array<std::int64_t, 3> scratch_strides;
};

/// An activation that only limits a number, and leaves a NaN as it is.
struct Clamp {
  static constexpr float kUnbounded = std::numeric_limits<float>::infinity();

  float least = -kUnbounded;
  float most = kUnbounded;
};

/// Where finished sums go straight from the registers: float32 memory, usually the output tensor,
/// in which a pixel's filters are neighbours.
struct Delivery {
  float* output = nullptr;
  const float* residual = nullptr;       ///< May be null.
  const std::int64_t* places = nullptr;  ///< Of each pixel, in both.
  Clamp clamp{};
};

/// sums[pixel][filter] += patch[pixel_offsets[pixel] + term_offsets[term]] * weights[term][filter],
/// for one panel of `vectors` vectors of filters.
struct PanelProduct {
  const float* patch;
  const std::int64_t* pixel_offsets;
  std::int64_t pixels;
  const std::int64_t* term_offsets;
  std::int64_t terms;
  const float* weights;
  const float* next_weights;  ///< As many again, which are prefetched meanwhile.
  const float* bias;          ///< If not null, it takes the place of the earlier sums.
  float* sums;
  int vectors;
  Delivery delivery{};  ///< If it has an output, `sums` is only read.
};

/// sums[line][i] = bias[i] + the sum of patch[line_offsets[line] + tap_offsets[tap] + i] *
/// weights[tap][i], for i < kLine.
struct LineProduct {
  const float* patch;
  const std::int64_t* line_offsets;
  std::int64_t lines;
  const std::int64_t* tap_offsets;
  std::int64_t taps;
  const float* weights;
  const float* bias;
  float* sums;
};

/// Up to a vector of neighbouring outputs in one row.
struct Span {
  std::int64_t offset;  ///< In the patch.
  std::int64_t place;   ///< In the first filter's output.
  std::size_t pixels;
};

/// A float32 plane for each filter.
struct PlaneDelivery {
  float* output = nullptr;
  const float* residual = nullptr;  ///< May be null.
  std::int64_t filter_stride = 0;
  std::int64_t filters = 0;
  Clamp clamp{};

  /// The planes from `filter` on, out of `all`.
  [[nodiscard]] PlaneDelivery from(std::int64_t filter, std::int64_t all) const {
    return {output + (filter * filter_stride),
            residual != nullptr ? residual + (filter * filter_stride) : nullptr, filter_stride,
            all - filter, clamp};
  }
};

/// output[filter][span.place + i] = bias[filter] + the sum of patch[span.offset +
/// term_offsets[term] + i] * weights[term][filter], for one panel of `width` filters.
struct PlaneProduct {
  const float* patch;
  std::span<const Span> spans;
  std::span<const std::int64_t> term_offsets;
  const float* panel;
  std::int64_t width;
  PlaneDelivery delivery;
};

/// totals[filter][pixel] += the sum of windows[term][pixel] * weights[filter][term]. What rounding
/// leaves out of a total stays in `carries` for the next block of terms, as in Kahan's summation.
struct Float64Product {
  static constexpr std::int64_t kPixels = 32;  ///< In each row of the windows, totals and carries.

  const double* windows;
  std::int64_t pixels;
  std::int64_t terms;
  const double* weights;
  std::int64_t filters;
  std::int64_t filter_stride;
  std::int64_t term_stride;
  double* totals;
  double* carries;
};

/// sums[pixel][filter] = the sum of windows[pixel][term] * weights[term / 2][filter][term % 2], for
/// one panel of the most vectors.
struct CodeProduct {
  const std::int16_t* windows;
  std::int64_t pitch;
  std::int64_t pixels;
  const std::int8_t* weights;
  std::int64_t terms;
  std::int32_t* sums;
};

/// Finishes the first `filters` of such a panel's sums.
struct CodeEpilogue {
  linalg::Requantisation form;
  const std::int32_t* sums;
  std::int64_t pixels;
  std::int64_t pitch;  ///< Of the output's pixels, and the residual's.
  linalg::Requantisation::Levels levels{};
  const std::int32_t* factors = nullptr;  ///< Its rows are as wide as the panel.
  std::int64_t filters = 0;
  const std::uint8_t* residual = nullptr;  ///< May be null.
  std::uint8_t* output = nullptr;
};

/// Whether depthwise windows of this side have loops of their own.
constexpr bool is_usual_side(std::int64_t side) {
  return side == 3 || side == 5 || side == 7;
}

/// One row of a depthwise convolution's outputs, between float32 NHWC tensors.
struct DepthwiseRow {
  static constexpr std::int64_t kRunPixels = 8;

  /// Whether a run of neighbouring outputs loads each input only once.
  static bool shares_loads(const Axis& x) {
    return x.stride == 1 && x.dilation == 1 && is_usual_side(x.kernel);
  }

  const float* input;  ///< The first of the `rows` that its windows have inside the image.
  std::int64_t rows;
  std::int64_t row_step;
  std::int64_t first_tap;  ///< Of that row.
  Axis x;
  std::int64_t channels;
  std::int64_t input_pitch;  ///< From one of its pixels to the next.
  const float* weights;      ///< A panel for each line of channels: its bias, then its taps.
  std::size_t panel_floats;
  const float* residual;  ///< May be null.
  float* output;
  Clamp clamp;
};

/// Some rows of one plane of a depthwise convolution's outputs, between float32 NCHW tensors.
struct DepthwiseBand {
  static bool suits(const Axis& y, const Axis& x, std::int64_t lanes) {
    return y.kernel == x.kernel && y.stride == x.stride && y.dilation == 1 && x.dilation == 1 &&
           is_usual_side(x.kernel) && x.stride <= std::min<std::int64_t>(2, lanes);
  }
  /// How far past the last input row loads may reach. Before the first, they reach `x.pad`.
  static std::int64_t overrun(const Axis& x) {
    return x.source(round_up(x.output, kLine), x.kernel) - x.input;
  }

  const float* input;  ///< The first of the `input_rows` that its windows have inside the image.
  std::int64_t input_rows;
  std::int64_t padding_rows;  ///< From the top of the first window to that row.
  std::int64_t rows;
  Axis x;
  const float* weights;   ///< The bias, then the taps.
  const float* residual;  ///< May be null.
  float* output;
  Clamp clamp;
};

/// Winograd's tiles along one axis. A dilated tile's pixels lie apart, and `dilation` tiles
/// interleave.
struct TileAxis {
  std::int64_t tiles;
  std::int64_t dilation;
};

/// A grid of tiles in an image whose pixels are `width` floats each, and the same as transformed
/// points: [point][tile][width], with the given strides.
struct WinogradTiles {
  std::int64_t side;  ///< In points: 4 or 6 for 2 or 4 outputs, and 5 for 2 with a stride of 2.
  TileAxis down;
  TileAxis across;
  std::int64_t width;
  float* image;
  std::int64_t pitch;  ///< Pixels from one row to the next.
  float* points;
  std::int64_t tile_stride;
  std::int64_t point_stride;
};

/// One channel's weights for `width` filters, from [tap][filter] to [factor][filter].
struct WinogradWeights {
  /// Which transformed weight multiplies a point. With a stride, points 1 and 3 along each axis
  /// both take the middle tap.
  static constexpr std::int64_t factor_of(std::int64_t side, std::int64_t y, std::int64_t x) {
    constexpr std::int64_t kStrided[] = {0, 1, 2, 1, 3};
    return side == 5 ? (kStrided[y] * 4) + kStrided[x] : (y * side) + x;
  }
  static constexpr std::int64_t count_factors(std::int64_t side) {
    return factor_of(side, side - 1, side - 1) + 1;
  }

  std::int64_t side;
  std::int64_t width;
  const float* taps;
  float* factors;
  std::int64_t factor_stride;
};

struct SimdKernels {
  hal::Simd level;
  std::int64_t lanes;
  int max_vectors;  ///< The widest panel that the registers hold.

  void (*multiply_panel)(const PanelProduct&);
  void (*multiply_lines)(const LineProduct&);
  void (*multiply_planes)(const PlaneProduct&);
  void (*multiply_float64)(const Float64Product&);
  /// Makes codes count from -128. Their count is a multiple of four.
  void (*widen_codes)(const std::uint8_t* codes, std::int64_t count, bool is_signed,
                      std::int16_t* shorts);
  void (*multiply_codes)(const CodeProduct&);
  void (*requantise)(const CodeEpilogue&);
  void (*convolve_row)(const DepthwiseRow&);
  void (*convolve_band)(const DepthwiseBand&);
  void (*transform_weights)(const WinogradWeights&);
  void (*transform_input)(const WinogradTiles&);
  void (*transform_output)(const WinogradTiles&);

  /// These two touch nothing outside the box.
  void (*load)(const Box&, const void* tensor, DType, float* scratch);
  void (*store)(const Box&, const float* scratch, void* tensor, DType);

  /// values = activation(values + residual). `residual` may be null.
  void (*activate)(float* values, const float* residual, std::int64_t count, Activation);
};

const SimdKernels& simd_kernels(hal::Simd simd);

/// The fewest blocks of at most so many items, all nearly equal, since a short one cannot fill the
/// pipelines. Those with one more than the least come first.
struct EvenSplit {
  EvenSplit(unsigned items, unsigned most)
      : blocks(ceil_div(items, most)),
        least(items / blocks),
        in_longer(items % blocks * (least + 1)) {}

  unsigned blocks;
  unsigned least;
  unsigned in_longer;  ///< Items.
};

/// The most pixels that multiply_panel keeps in registers, beside a vector of weights each.
constexpr int pixels_in_registers(int vectors, int max_vectors) {
  return vectors == max_vectors ? 6 : 8;
}

/// The widest panel that multiply_planes takes. Others are 1, 2 or 4 wide.
constexpr int kMaxPlanes = 6;

/// The most spans that it keeps in registers.
constexpr int spans_in_registers(int filters, int max_vectors) {
  return std::min(8, 6 * max_vectors / filters);
}

}  // namespace sporkle::conv
