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

const uint INFINITY_BITS = 0x7f800000u;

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

  // A NaN shows in the largest magnitude's bits, since `max` may drop it.
  vec4 largest[2] =
      vec4[2](vec4(-uintBitsToFloat(INFINITY_BITS)), vec4(-uintBitsToFloat(INFINITY_BITS)));
  Vector magnitudes = ZEROS;
  UNROLL for (uint tap = 0u; tap < KERNEL_Y * KERNEL_X; ++tap) {
    uint y = top + tap / KERNEL_X * DILATION_Y;
    uint x = left + tap % KERNEL_X * DILATION_X;
    // Padding reads a pixel and drops it, so that no load waits behind a branch.
    bool is_inside = y < INPUT_HEIGHT && x < INPUT_WIDTH;
    uint source = image * INPUT_HEIGHT * INPUT_WIDTH + (is_inside ? y * INPUT_WIDTH + x : 0u);
    Vector next = LOAD_VECTOR(inputs, INPUT_OFFSET + source * INPUT_PITCH + channel);
    UNROLL for (uint i = 0u; i < LANES / 4u; ++i) {
      if (is_inside) largest[i] = max(largest[i], uintBitsToFloat(next.quads[i]));
      if (is_inside) magnitudes.quads[i] = max(magnitudes.quads[i], next.quads[i] << 1);
    }
  }
  Vector result = ZEROS;
  UNROLL for (uint i = 0u; i < LANES / 4u; ++i) {
    bvec4 is_nan = greaterThan(magnitudes.quads[i], uvec4(INFINITY_BITS << 1));
    result.quads[i] =
        floatBitsToUint(mix(largest[i], uintBitsToFloat(magnitudes.quads[i] >> 1), is_nan));
  }
  STORE_VECTOR(outputs, OUTPUT_OFFSET + pixel * OUTPUT_PITCH + channel, result);
}
