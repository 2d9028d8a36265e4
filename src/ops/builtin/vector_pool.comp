// A window's largest element, as pool.f90 gives it, for a vector of channels at a time.

#include "vectors.glsl"

CONSTANTS(vector_pool){
    INPUT_HALF,   VECTORS,  // In a pixel.
    INPUT_OFFSET, INPUT_PITCH, OUTPUT_OFFSET, OUTPUT_PITCH, KERNEL_Y,
    KERNEL_X,     STRIDE_Y,    STRIDE_X,      DILATION_Y,   DILATION_X,
};
SIZE(PIXELS);
SIZE(INPUT_HEIGHT);
SIZE(INPUT_WIDTH);
SIZE(OUTPUT_HEIGHT);
SIZE(OUTPUT_WIDTH);
SIZE(PAD_TOP);
SIZE(PAD_LEFT);

READS(0, InputVector, inputs);
WRITES(1, OutputVector, outputs);

const uint MINUS_INFINITY = 0xff800000u;

// Of two floats' bits. It passes a NaN on.
uint larger(uint a, uint b) {
  bool is_nan = (b & 0x7fffffffu) > 0x7f800000u;
  bool was_nan = (a & 0x7fffffffu) > 0x7f800000u;
  return is_nan || (!was_nan && uintBitsToFloat(b) > uintBitsToFloat(a)) ? b : a;
}

void main() {
  uint thread = group_index() * THREADS + gl_LocalInvocationIndex;
  uint pixel = thread / VECTORS;
  if (pixel >= PIXELS) return;
  uint channel = thread % VECTORS * LANES;
  uint row = QUOTIENT(pixel, OUTPUT_WIDTH);
  uint image = QUOTIENT(row, OUTPUT_HEIGHT);
  // Coordinates in the leading padding wrap around.
  uint top = (row - image * OUTPUT_HEIGHT) * STRIDE_Y - PAD_TOP;
  uint left = (pixel - row * OUTPUT_WIDTH) * STRIDE_X - PAD_LEFT;

  Vector largest = Vector(uvec4[2](uvec4(MINUS_INFINITY), uvec4(MINUS_INFINITY)));
  UNROLL for (uint tap = 0u; tap < KERNEL_Y * KERNEL_X; ++tap) {
    uint y = top + tap / KERNEL_X * DILATION_Y;
    uint x = left + tap % KERNEL_X * DILATION_X;
    // Padding reads a pixel and drops it, so that no load waits behind a branch.
    bool is_inside = y < INPUT_HEIGHT && x < INPUT_WIDTH;
    uint source = image * INPUT_HEIGHT * INPUT_WIDTH + (is_inside ? y * INPUT_WIDTH + x : 0u);
    Vector next = LOAD_VECTOR(inputs, INPUT_OFFSET + source * INPUT_PITCH + channel);
    UNROLL for (uint lane = 0u; lane < LANES; ++lane) {
      if (is_inside) LANE(largest, lane) = larger(LANE(largest, lane), LANE(next, lane));
    }
  }
  STORE_VECTOR(outputs, OUTPUT_OFFSET + pixel * OUTPUT_PITCH + channel, largest);
}
