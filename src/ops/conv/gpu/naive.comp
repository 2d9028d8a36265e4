// One thread per output, straight from the definition: the fallback, and the baseline.

#define OUTPUT_QUADS 0
#include "problem.glsl"

#include "epilogue.glsl"

layout(local_size_x = THREADS) in;

READS(0, uint, inputs);
READS(1, uint, weights);

void main() {
  uint index = group_index() * THREADS + gl_LocalInvocationIndex;
  if (index >= OUTPUTS) return;
  uint filter_index = filter_of(index);
  uint pixel = index / (OUTPUT_PLANE * ALL_FILTERS) * OUTPUT_PLANE +
               index / OUTPUT_PIXEL_STRIDE % OUTPUT_PLANE;
  Window window = window_of(pixel, filter_index / FILTERS);

  float sum = 0.0;
  for (uint channel = 0u; channel < CHANNELS; ++channel) {
    for (uint tap = 0u; tap < TAPS; ++tap) {
      uint offset;
      float x = 0.0;
      if (locate(window, channel, tap, offset)) x = LOAD(inputs, HALF, offset);
      uint weight = weight_index(filter_index, channel, tap);
      sum = fma(x, LOAD(weights, WEIGHTS_HALF, weight), sum);
    }
  }
  finish(index, filter_index, sum);
}
