// Winograd's transforms, on vectors of channels or filters. Each is written for one line of a tile,
// and applied to rows and then to columns. No term is multiplied by zero, so with tiles of 2 a NaN
// reaches only the windows that hold it. Part of simd.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {

HWY_INLINE void transform_input_line(Vector (&d)[4]) {
  const Vector d1 = d[1];
  d[0] = hn::Sub(d[0], d[2]);
  d[3] = hn::Sub(d1, d[3]);
  d[1] = hn::Add(d1, d[2]);
  d[2] = hn::Sub(d[2], d1);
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

template <int kSide, bool kIsInput>
HWY_INLINE void transform_tile(const float* from, std::int64_t from_y, std::int64_t from_x,
                               float* to, std::int64_t to_y, std::int64_t to_x) {
  constexpr int kKept = kIsInput ? kSide : kSide - 2;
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

template <int kTile, bool kIsInput>
void transform_tiles(const WinogradTiles& tiles) {
  constexpr int kSide = kTile + 2;
  const auto [tile, down, across, width, image, pitch, points, tile_stride, point_stride] = tiles;
  for (std::int64_t y = 0; y < down; ++y) {
    for (std::int64_t x = 0; x < across; ++x) {
      const std::int64_t pixel = ((y * pitch) + x) * kTile * width;
      const std::int64_t point = ((y * across) + x) * tile_stride;
      for (std::int64_t i = 0; i < width; i += kLanes) {
        if constexpr (kIsInput) {
          transform_tile<kSide, true>(image + pixel + i, pitch * width, width, points + point + i,
                                      kSide * point_stride, point_stride);
        } else {
          transform_tile<kSide, false>(points + point + i, kSide * point_stride, point_stride,
                                       image + pixel + i, pitch * width, width);
        }
      }
    }
  }
}

inline void transform_input(const WinogradTiles& tiles) {
  (tiles.tile == 2 ? transform_tiles<2, true> : transform_tiles<4, true>)(tiles);
}

inline void transform_output(const WinogradTiles& tiles) {
  (tiles.tile == 2 ? transform_tiles<2, false> : transform_tiles<4, false>)(tiles);
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
