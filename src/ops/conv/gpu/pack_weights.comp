// Rewrites the weights as [group][panel][term][filter], padded with zeros to whole panels, so that
// each step of the implicit GEMM reads contiguous blocks with no bounds checks.

#include "filters.glsl"

#include "panels.glsl"

CONSTANTS(pack_weights){PAIRS};  // Two weights of float16 share a word. Else they become float32.

layout(local_size_x = THREADS) in;

READS(0, uint, weights);
WRITES(1, uint, packed_weights);

const uint PER_PANEL = PANEL_TERMS * PANEL_N;

uint bits_at(uint index) {
  uint group = index / PER_PANEL / PANELS;
  uint filter_index = index / PER_PANEL % PANELS * PANEL_N + index % PANEL_N;
  uint term = index % PER_PANEL / PANEL_N;
  if (filter_index >= FILTERS || term >= TERMS) return 0u;
  uint source = weight_index(group * FILTERS + filter_index, channel_of(term), tap_of(term));
  if (WEIGHTS_HALF == 0) return weights.at[source];
  return PAIRS != 0 ? HALF_BITS(weights, source) : floatBitsToUint(LOAD(weights, 1, source));
}

void main() {
  uint word = group_index() * THREADS + gl_LocalInvocationIndex;
  uint index = word * (PAIRS + 1);
  if (index / PER_PANEL / PANELS >= GROUPS) return;
  packed_weights.at[word] = bits_at(index) | (PAIRS != 0 ? bits_at(index + 1u) << 16 : 0u);
}
