// Rewrites the weights as float32 [group][panel][term][filter], padded with zeros to whole
// panels, so that each step of the implicit GEMM reads contiguous blocks with no bounds checks.

#include "filters.glsl"

#include "panels.glsl"

layout(local_size_x = THREADS) in;

READS(0, uint, weights);
WRITES(1, float, packed_weights);

void main() {
  const uint PER_PANEL = PANEL_TERMS * PANEL_N;
  uint index = group_index() * THREADS + gl_LocalInvocationIndex;
  uint group = index / PER_PANEL / PANELS;
  if (group >= GROUPS) return;
  uint filter_index = index / PER_PANEL % PANELS * PANEL_N + index % PANEL_N;
  uint term = index % PER_PANEL / PANEL_N;

  float weight = 0.0;
  if (filter_index < FILTERS && term < TERMS) {
    uint source = weight_index(group * FILTERS + filter_index, channel_of(term), tap_of(term));
    weight = LOAD(weights, WEIGHTS_HALF, source);
  }
  packed_weights.at[index] = weight;
}
