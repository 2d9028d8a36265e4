// Transforms each 3x3 kernel, into float32 [point][filter][channel].

#include "filters.glsl"

#include "winograd.glsl"

layout(local_size_x = THREADS) in;

READS(0, uint, weights);
WRITES(1, float, transformed);

void main() {
  const uint KERNELS = ALL_FILTERS * CHANNELS;
  uint kernel = group_index() * THREADS + gl_LocalInvocationIndex;
  if (kernel >= KERNELS) return;

  Line rows[3];
  UNROLL for (uint r = 0u; r < 3u; ++r) {
    vec3 row;
    UNROLL for (uint s = 0u; s < 3u; ++s) {
      uint source = weight_index(kernel / CHANNELS, kernel % CHANNELS, r * 3u + s);
      row[s] = LOAD(weights, WEIGHTS_HALF, source);
    }
    rows[r] = transform_weights(row);
  }
  UNROLL for (uint x = 0u; x < SIDE; ++x) {
    Line column = transform_weights(vec3(rows[0][x], rows[1][x], rows[2][x]));
    UNROLL for (uint y = 0u; y < SIDE; ++y) transformed.at[(y * SIDE + x) * KERNELS + kernel] =
        column[y];
  }
}
