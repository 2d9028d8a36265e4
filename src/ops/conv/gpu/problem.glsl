// A convolution's geometry: where each output's window lies in the input.

#include "filters.glsl"

CONSTANTS(problem){
    STRIDE_Y,         STRIDE_X, DILATION_Y, DILATION_X, INPUT_NHWC, OUTPUT_NHWC, HALF,
    PADDED_Y,          // A window may reach past the top or the bottom.
    PADDED_X,          // A window may reach past a side.
    POINTWISE,         // Each output pixel reads only the input pixel at its own place.
    INPUT_OFFSET,      // Of the first channel, in an input that is a slice of a wider one.
    INPUT_PITCH,       // That one's channels.
    OUTPUT_HAS_QUADS,  // Four neighbouring outputs share a pixel and a group, or a plane.
};
SIZE(BATCH);
SIZE(INPUT_HEIGHT);
SIZE(INPUT_WIDTH);
SIZE(OUTPUT_HEIGHT);
SIZE(OUTPUT_WIDTH);
SIZE(PAD_TOP);
SIZE(PAD_LEFT);

SIZED uint OUTPUT_PLANE = OUTPUT_HEIGHT * OUTPUT_WIDTH;
SIZED uint INPUT_PLANE = INPUT_HEIGHT * INPUT_WIDTH;
SIZED uint PIXELS = BATCH * OUTPUT_PLANE;
SIZED uint OUTPUTS = PIXELS * ALL_FILTERS;
SIZED uint INPUT_CHANNEL_STRIDE = INPUT_NHWC != 0 ? 1u : INPUT_PLANE;
const uint INPUT_PIXEL_STRIDE = INPUT_NHWC != 0 ? uint(INPUT_PITCH) : 1u;
const uint OUTPUT_PIXEL_STRIDE = OUTPUT_NHWC != 0 ? ALL_FILTERS : 1u;

// `channel` counts over all groups.
uint input_index(uint image, uint y, uint x, uint channel) {
  return INPUT_OFFSET + image * (INPUT_PLANE * INPUT_PITCH) + channel * INPUT_CHANNEL_STRIDE +
         (y * INPUT_WIDTH + x) * INPUT_PIXEL_STRIDE;
}

// The first tap of an output pixel. Coordinates in the leading padding wrap around to huge unsigned
// values, so that one comparison tests both edges.
struct Window {
  uint y;
  uint x;
  uint offset;  // In the input, of the group's first channel.
};

Window window_at(uint image, uint row, uint column, uint group) {
  uint y = row * STRIDE_Y - PAD_TOP;
  uint x = column * STRIDE_X - PAD_LEFT;
  return Window(y, x, input_index(image, y, x, group * CHANNELS));
}

Window window_of(uint pixel, uint group) {
  if (POINTWISE != 0 && INPUT_NHWC != 0)
    return Window(0u, 0u, INPUT_OFFSET + pixel * INPUT_PITCH + group * CHANNELS);
  uint place = REMAINDER(pixel, OUTPUT_PLANE);
  return window_at(QUOTIENT(pixel, OUTPUT_PLANE), QUOTIENT(place, OUTPUT_WIDTH),
                   REMAINDER(place, OUTPUT_WIDTH), group);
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

// In a dense output. The epilogue knows where that element really lies.
uint output_index(uint pixel, uint filter_index) {
  if (OUTPUT_NHWC != 0) return pixel * ALL_FILTERS + filter_index;
  return pixel + (QUOTIENT(pixel, OUTPUT_PLANE) * (ALL_FILTERS - 1u) + filter_index) * OUTPUT_PLANE;
}

// The same, for a kernel that knows the image and the pixel's place in it.
uint output_at(uint image, uint place, uint filter_index) {
  if (OUTPUT_NHWC != 0) return (image * OUTPUT_PLANE + place) * ALL_FILTERS + filter_index;
  return (image * ALL_FILTERS + filter_index) * OUTPUT_PLANE + place;
}
