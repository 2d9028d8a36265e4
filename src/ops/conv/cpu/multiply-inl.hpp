// The microkernels. Part of simd.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr std::int64_t kLanes = hn::MaxLanes(Floats());

// Six pixels by this many vectors of sums fill three quarters of the registers.
constexpr int kMaxVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;

struct Prefetch {
  const float* next;
  std::int64_t step;
};

template <int kPixels, int kVectors>
void multiply_block(const PanelProduct& product, std::int64_t first_pixel, Prefetch prefetch) {
  constexpr Floats kTag;
  constexpr std::int64_t kWidth = kVectors * kLanes;
  float* const stored = product.sums + (first_pixel * kWidth);
  const float* const initial = product.bias != nullptr ? product.bias : stored;
  const std::int64_t initial_stride = product.bias != nullptr ? 0 : kWidth;

  const float* pixels[kPixels];
  Vector sums[kPixels][kVectors];
  HWY_UNROLL(8)
  for (int p = 0; p < kPixels; ++p) {
    pixels[p] = product.patch + product.pixel_offsets[first_pixel + p];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      sums[p][v] = hn::Load(kTag, initial + (p * initial_stride) + (v * kLanes));
    }
  }

  const float* weights = product.weights;
  const std::int64_t* const end = product.term_offsets + product.terms;
  const std::int64_t* offset = product.term_offsets;
  do {
    __builtin_prefetch(prefetch.next, 0, 2);
    prefetch.next += prefetch.step;
    Vector w[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) w[v] = hn::Load(kTag, weights + (v * kLanes));
    HWY_UNROLL(8)
    for (int p = 0; p < kPixels; ++p) {
      const Vector x = hn::Set(kTag, pixels[p][*offset]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) sums[p][v] = hn::MulAdd(x, w[v], sums[p][v]);
    }
    weights += kWidth;
  } while (++offset != end);

  HWY_UNROLL(8)
  for (int p = 0; p < kPixels; ++p) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      hn::Store(sums[p][v], kTag, stored + (p * kWidth) + (v * kLanes));
    }
  }
}

// Cuts the pixels into blocks of nearly equal size, since a short one cannot fill the pipelines.
template <int kVectors, int... kFewer>
void multiply_blocks(const PanelProduct& product, std::integer_sequence<int, kFewer...> /*sizes*/) {
  constexpr std::array kBlocks = {multiply_block<kFewer + 1, kVectors>...};
  const auto blocks = ceil_div<std::int64_t>(product.pixels, kBlocks.size());
  const std::int64_t least = product.pixels / blocks;
  const std::int64_t longer = product.pixels % blocks;

  // Each block prefetches its share of the next panel, a line per term at most.
  Prefetch prefetch{product.next_weights, std::min(ceil_div(kVectors * kLanes, blocks), kLine)};
  const float* const prefetch_end = prefetch.next + (product.terms * kVectors * kLanes);
  for (std::int64_t block = 0, pixel = 0; block < blocks; ++block) {
    const std::int64_t pixels = least + (block < longer ? 1 : 0);
    if (prefetch.step * product.terms > prefetch_end - prefetch.next) {
      prefetch.step = (prefetch_end - prefetch.next) / product.terms;
    }
    kBlocks[static_cast<std::size_t>(pixels - 1)](product, pixel, prefetch);
    prefetch.next += prefetch.step * product.terms;
    pixel += pixels;
  }
}

template <int kVectors = kMaxVectors>
void multiply_panel_of(const PanelProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.vectors < kVectors) {
      multiply_panel_of<kVectors / 2>(product);
      return;
    }
  }
  multiply_blocks<kVectors>(
      product, std::make_integer_sequence<int, pixels_in_registers(kVectors, kMaxVectors)>());
}

inline void multiply_panel(const PanelProduct& product) {
  multiply_panel_of(product);
}

template <int kLines>
void multiply_some_lines(const LineProduct& product, std::int64_t first_line) {
  constexpr Floats kTag;
  for (std::int64_t lane = 0; lane < kLine; lane += kLanes) {
    const float* lines[kLines];
    Vector sums[kLines];
    HWY_UNROLL(8)
    for (int i = 0; i < kLines; ++i) {
      lines[i] = product.patch + product.line_offsets[first_line + i] + lane;
      sums[i] = hn::Load(kTag, product.bias + lane);
    }
    for (std::int64_t tap = 0; tap < product.taps; ++tap) {
      const Vector w = hn::Load(kTag, product.weights + (tap * kLine) + lane);
      const std::int64_t offset = product.tap_offsets[tap];
      HWY_UNROLL(8)
      for (int i = 0; i < kLines; ++i) {
        sums[i] = hn::MulAdd(hn::LoadU(kTag, lines[i] + offset), w, sums[i]);
      }
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kLines; ++i) {
      hn::Store(sums[i], kTag, product.sums + ((first_line + i) * kLine) + lane);
    }
  }
}

inline void multiply_lines(const LineProduct& product) {
  constexpr int kTogether = 7;
  std::int64_t line = 0;
  for (; line + kTogether <= product.lines; line += kTogether) {
    multiply_some_lines<kTogether>(product, line);
  }
  for (; line < product.lines; ++line) multiply_some_lines<1>(product, line);
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
