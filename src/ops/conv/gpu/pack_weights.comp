// Rewrites the weights as float32 [group][filter tile][term][filter], padded with zeros to whole
// tiles, so that each step of the implicit GEMM reads one contiguous block with no bounds checks.

#include "problem.glsl"

#include "term_order.glsl"

layout(local_size_x = THREADS) in;

READS(0, uint, weights);
WRITES(1, float, packed_weights);

void main() {
  const uint PER_TILE = ALL_STEPS * DEPTH * TILE_FILTERS;
  uint index = group_index() * THREADS + gl_LocalInvocationIndex;
  uint group = index / PER_TILE / FILTER_TILES;
  if (group >= GROUPS) return;
  uint filter_index = index / PER_TILE % FILTER_TILES * TILE_FILTERS + index % TILE_FILTERS;
  uint term = index % PER_TILE / TILE_FILTERS;

  float weight = 0.0;
  if (filter_index < FILTERS && term < TERMS) {
    uint source = weight_index(group * FILTERS + filter_index, channel_of(term), tap_of(term));
    weight = LOAD(weights, WEIGHTS_HALF, source);
  }
  packed_weights.at[index] = weight;
}
