// Winograd's transforms, on vectors of channels or filters. Each is written for one line of a tile,
// and applied to rows and then to columns. No term is multiplied by zero, so with tiles of 2 a NaN
// reaches only the windows that hold it. Part of simd.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {

// These find three taps at the line's start.
HWY_INLINE void transform_weight_line(Vector (&g)[4]) {
  const Vector outer = hn::Add(g[0], g[2]);
  g[3] = g[2];
  g[2] = hn::Mul(hn::Sub(outer, g[1]), splat(0.5F));
  g[1] = hn::Mul(hn::Add(outer, g[1]), splat(0.5F));
}

HWY_INLINE void transform_weight_line(Vector (&g)[5]) {
  g[4] = g[2];
  g[3] = g[1];
  g[2] = hn::Add(g[0], g[2]);
}

HWY_INLINE void transform_weight_line(Vector (&g)[6]) {
  const Vector near = hn::Add(g[0], g[2]);
  const Vector far = hn::MulAdd(splat(4), g[2], g[0]);
  g[5] = g[2];
  g[4] = hn::Div(hn::NegMulAdd(splat(2), g[1], far), splat(24));
  g[3] = hn::Div(hn::MulAdd(splat(2), g[1], far), splat(24));
  g[2] = hn::Div(hn::Sub(near, g[1]), splat(-6));
  g[1] = hn::Div(hn::Add(near, g[1]), splat(-6));
  g[0] = hn::Mul(g[0], splat(0.25F));
}

template <int kSide>
void transform_weights_to(const WinogradWeights& weights) {
  const auto [side, width, taps, factors, factor_stride] = weights;
  for (std::int64_t i = 0; i < width; i += kLanes) {
    Vector rows[3][kSide];
    for (int y = 0; y < 3; ++y) {
      for (int x = 0; x < 3; ++x)
        rows[y][x] = hn::Load(Floats(), taps + (((y * 3) + x) * width) + i);
      transform_weight_line(rows[y]);
    }
    for (int x = 0; x < kSide; ++x) {
      Vector column[kSide];
      for (int y = 0; y < 3; ++y) column[y] = rows[y][x];
      transform_weight_line(column);
      for (int y = 0; y < kSide; ++y) {
        const std::int64_t factor = WinogradWeights::factor_of(kSide, y, x);
        hn::Store(column[y], Floats(), factors + (factor * factor_stride) + i);
      }
    }
  }
}

inline void transform_weights(const WinogradWeights& weights) {
  constexpr std::array kBySide = {transform_weights_to<4>, transform_weights_to<5>,
                                  transform_weights_to<6>};
  kBySide[static_cast<std::size_t>(weights.side - 4)](weights);
}

HWY_INLINE void transform_input_line(Vector (&d)[4]) {
  const Vector d1 = d[1];
  d[0] = hn::Sub(d[0], d[2]);
  d[3] = hn::Sub(d1, d[3]);
  d[1] = hn::Add(d1, d[2]);
  d[2] = hn::Sub(d[2], d1);
}

// With a stride of 2, the outer taps are a window of two on the even elements.
HWY_INLINE void transform_input_line(Vector (&d)[5]) {
  d[0] = hn::Sub(d[0], d[2]);
  d[4] = hn::Sub(d[4], d[2]);
}

// At 0, 1, -1, 2, -2 and infinity.
HWY_INLINE void transform_input_line(Vector (&d)[6]) {
  const Vector near_even = hn::NegMulAdd(splat(4), d[2], d[4]);
  const Vector near_odd = hn::NegMulAdd(splat(4), d[1], d[3]);
  const Vector far_even = hn::Sub(d[4], d[2]);
  const Vector far_odd = hn::Sub(d[3], d[1]);
  d[0] = hn::MulAdd(splat(4), hn::Sub(d[0], d[2]), far_even);
  d[5] = hn::NegMulAdd(splat(4), far_odd, hn::Sub(d[5], d[3]));
  d[1] = hn::Add(near_even, near_odd);
  d[2] = hn::Sub(near_even, near_odd);
  d[3] = hn::MulAdd(splat(2), far_odd, far_even);
  d[4] = hn::NegMulAdd(splat(2), far_odd, far_even);
}

// These leave their results at the line's start.
HWY_INLINE void transform_output_line(Vector (&m)[4]) {
  m[0] = hn::Add(hn::Add(m[0], m[1]), m[2]);
  m[1] = hn::Sub(hn::Sub(m[1], m[2]), m[3]);
}

HWY_INLINE void transform_output_line(Vector (&m)[5]) {
  m[0] = hn::Add(hn::Add(m[0], m[2]), m[1]);
  m[1] = hn::Add(hn::Add(m[4], m[2]), m[3]);
}

HWY_INLINE void transform_output_line(Vector (&m)[6]) {
  const Vector near_even = hn::Add(m[1], m[2]);
  const Vector near_odd = hn::Sub(m[1], m[2]);
  const Vector far_even = hn::Add(m[3], m[4]);
  const Vector far_odd = hn::Sub(m[3], m[4]);
  m[0] = hn::Add(hn::Add(m[0], near_even), far_even);
  m[1] = hn::MulAdd(splat(2), far_odd, near_odd);
  m[2] = hn::MulAdd(splat(4), far_even, near_even);
  m[3] = hn::MulAdd(splat(8), far_odd, hn::Add(near_odd, m[5]));
}

template <bool kIsInput, int kSide>
HWY_INLINE void transform_line(Vector (&line)[kSide]) {
  if constexpr (kIsInput) {
    transform_input_line(line);
  } else {
    transform_output_line(line);
  }
}

constexpr int outputs_of(int side) {
  return side == 6 ? 4 : 2;
}

template <int kSide, bool kIsInput>
HWY_INLINE void transform_tile(const float* from, std::int64_t from_y, std::int64_t from_x,
                               float* to, std::int64_t to_y, std::int64_t to_x) {
  constexpr int kKept = kIsInput ? kSide : outputs_of(kSide);
  Vector rows[kSide][kSide];
  HWY_UNROLL(6)
  for (int y = 0; y < kSide; ++y) {
    HWY_UNROLL(6)
    for (int x = 0; x < kSide; ++x)
      rows[y][x] = hn::Load(Floats(), from + (y * from_y) + (x * from_x));
    transform_line<kIsInput>(rows[y]);
  }
  HWY_UNROLL(6)
  for (int x = 0; x < kKept; ++x) {
    Vector column[kSide];
    HWY_UNROLL(6)
    for (int y = 0; y < kSide; ++y) column[y] = rows[y][x];
    transform_line<kIsInput>(column);
    HWY_UNROLL(6)
    for (int y = 0; y < kKept; ++y) hn::Store(column[y], Floats(), to + (y * to_y) + (x * to_x));
  }
}

// The first pixel of each tile along an axis, in turn.
template <int kPitch>
struct TileOrigin {
  std::int64_t pixel = 0;
  std::int64_t phase = 0;

  void advance(std::int64_t dilation) {
    ++pixel;
    if (++phase < dilation) return;
    phase = 0;
    pixel += (kPitch - 1) * dilation;
  }
};

template <int kSide, bool kIsInput>
void transform_tiles(const WinogradTiles& tiles) {
  using Origin = TileOrigin<kIsInput && kSide == 5 ? 4 : outputs_of(kSide)>;
  const auto [side, down, across, width, image, pitch, points, tile_stride, point_stride] = tiles;
  const std::int64_t y_step = down.dilation * pitch * width;
  const std::int64_t x_step = across.dilation * width;
  std::int64_t point = 0;
  Origin top;
  for (std::int64_t y = 0; y < down.tiles; ++y, top.advance(down.dilation)) {
    Origin left;
    for (std::int64_t x = 0; x < across.tiles;
         ++x, left.advance(across.dilation), point += tile_stride) {
      const std::int64_t pixel = ((top.pixel * pitch) + left.pixel) * width;
      for (std::int64_t i = 0; i < width; i += kLanes) {
        if constexpr (kIsInput) {
          transform_tile<kSide, true>(image + pixel + i, y_step, x_step, points + point + i,
                                      kSide * point_stride, point_stride);
        } else {
          transform_tile<kSide, false>(points + point + i, kSide * point_stride, point_stride,
                                       image + pixel + i, y_step, x_step);
        }
      }
    }
  }
}

template <bool kIsInput>
void transform(const WinogradTiles& tiles) {
  constexpr std::array kBySide = {transform_tiles<4, kIsInput>, transform_tiles<5, kIsInput>,
                                  transform_tiles<6, kIsInput>};
  kBySide[static_cast<std::size_t>(tiles.side - 4)](tiles);
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
