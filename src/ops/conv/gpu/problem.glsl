// The convolution's geometry and operands. Every name in capitals that is not defined here is a
// constant from constants.cpp or from the algorithm. CHANNELS and FILTERS are per group.

const uint TAPS = KERNEL_HEIGHT * KERNEL_WIDTH;
const uint TERMS = CHANNELS * TAPS;
const uint ALL_CHANNELS = GROUPS * CHANNELS;
const uint ALL_FILTERS = GROUPS * FILTERS;

#ifdef BATCH
const uint INPUT_PLANE = INPUT_HEIGHT * INPUT_WIDTH;
const uint OUTPUT_PLANE = OUTPUT_HEIGHT * OUTPUT_WIDTH;
const uint PIXELS = BATCH * OUTPUT_PLANE;
const uint OUTPUTS = PIXELS * ALL_FILTERS;
const uint INPUT_CHANNEL_STRIDE = INPUT_NHWC != 0 ? 1u : INPUT_PLANE;
const uint INPUT_PIXEL_STRIDE = INPUT_NHWC != 0 ? ALL_CHANNELS : 1u;
const uint OUTPUT_FILTER_STRIDE = OUTPUT_NHWC != 0 ? 1u : OUTPUT_PLANE;
const uint OUTPUT_PIXEL_STRIDE = OUTPUT_NHWC != 0 ? ALL_FILTERS : 1u;

// The first tap of an output pixel. Coordinates in the leading padding wrap around to huge unsigned
// values, so that one comparison tests both edges.
struct Window {
  uint y;
  uint x;
  uint offset;  // In the input, of the group's first channel.
};

Window window_of(uint pixel, uint group) {
  // Spares the divisions. With one channel, depthwise.comp needs the coordinates.
  const bool POINTWISE = TAPS == 1u && STRIDE_Y == 1 && STRIDE_X == 1 &&
                         INPUT_HEIGHT == OUTPUT_HEIGHT && INPUT_WIDTH == OUTPUT_WIDTH &&
                         PADDED_Y == 0 && PADDED_X == 0;
  if (POINTWISE && INPUT_NHWC != 0 && CHANNELS > 1)
    return Window(0u, 0u, pixel * ALL_CHANNELS + group * CHANNELS);
  uint y = pixel % OUTPUT_PLANE / OUTPUT_WIDTH * STRIDE_Y - PAD_TOP;
  uint x = pixel % OUTPUT_WIDTH * STRIDE_X - PAD_LEFT;
  return Window(y, x,
                pixel / OUTPUT_PLANE * (INPUT_PLANE * ALL_CHANNELS) +
                    group * CHANNELS * INPUT_CHANNEL_STRIDE +
                    (y * INPUT_WIDTH + x) * INPUT_PIXEL_STRIDE);
}

// Whether a tap lies in the image rather than in the padding, and where.
bool locate(Window window, uint channel, uint tap, out uint offset) {
  uint dy = tap / KERNEL_WIDTH * DILATION_Y;
  uint dx = tap % KERNEL_WIDTH * DILATION_X;
  offset =
      window.offset + channel * INPUT_CHANNEL_STRIDE + (dy * INPUT_WIDTH + dx) * INPUT_PIXEL_STRIDE;
  return (PADDED_Y == 0 || window.y + dy < INPUT_HEIGHT) &&
         (PADDED_X == 0 || window.x + dx < INPUT_WIDTH);
}

uint output_index(uint pixel, uint filter_index) {
  if (OUTPUT_NHWC != 0) return pixel * ALL_FILTERS + filter_index;
  return pixel + (pixel / OUTPUT_PLANE * (ALL_FILTERS - 1u) + filter_index) * OUTPUT_PLANE;
}

uint filter_of(uint index) {
  return index / OUTPUT_FILTER_STRIDE % ALL_FILTERS;
}
#endif

uint weight_index(uint filter_index, uint channel, uint tap) {
  uint term = channel * TAPS + tap;
  return WEIGHTS_TRANSPOSED != 0 ? term * ALL_FILTERS + filter_index : filter_index * TERMS + term;
}

// Buffers are declared as words, so that float16 needs no extension: two share a word.
#define HALF_BITS(words, index) (words.at[(index) >> 1] >> (((index) & 1u) * 16u) & 0xffffu)
#define LOAD(words, is_half, index) \
  ((is_half) != 0 ? unpackHalf2x16(HALF_BITS(words, index)).x : uintBitsToFloat(words.at[index]))

// Four neighbouring elements, read or written at once.
#if HALF
#define Quad uvec2
vec4 unpack_quad(uvec2 quad) {
  return vec4(unpackHalf2x16(quad.x), unpackHalf2x16(quad.y));
}
#else
#define Quad vec4
vec4 unpack_quad(vec4 quad) {
  return quad;
}
#endif

// The unit in which a kernel finishes its sums.
#if defined(OUTPUT_QUADS) && OUTPUT_QUADS
#define Sum vec4
const uint UNIT = 4u;
#else
#define Sum float
const uint UNIT = 1u;
#endif
