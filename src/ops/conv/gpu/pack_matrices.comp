// Rewrites the weights as 16-bit [group][filter tile][step][filter][part][term], padded with zeros
// to whole tiles, for matrix_gemm.comp. A thread writes two terms.

#include "problem.glsl"

#include "parts.glsl"
#include "term_order.glsl"

layout(local_size_x = THREADS) in;

READS(0, uint, weights);
WRITES(1, uint, packed_weights);

void main() {
  const uint PAIRS = DEPTH / 2;
  uint index = group_index() * THREADS + gl_LocalInvocationIndex;
  uint row = index / (PARTS * PAIRS);
  uint panel = row / (TILE_FILTERS * ALL_STEPS);
  if (panel >= GROUPS * FILTER_TILES) return;
  uint filter_index = panel % FILTER_TILES * TILE_FILTERS + row % TILE_FILTERS;
  uint first_term = row / TILE_FILTERS % ALL_STEPS * DEPTH + index % PAIRS * 2u;

  uvec2 bits = uvec2(0u);
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    uint term = first_term + i;
    if (filter_index >= FILTERS || term >= TERMS) continue;
    uint source =
        weight_index(panel / FILTER_TILES * FILTERS + filter_index, channel_of(term), tap_of(term));
    bits[i] = PARTS == 1 ? HALF_BITS(weights, source)
                         : floatBitsToUint(LOAD(weights, WEIGHTS_HALF, source));
  }

#if PARTS == 1
  packed_weights.at[index] = bits.x | bits.y << 16;
#else
  // The input's high parts are truncated. These are rounded, so that the product of the two low
  // parts, which is left out, has no bias.
  vec2 pair = uintBitsToFloat(bits);
  vec2 high = truncated(mix(pair, before_truncation(pair), lessThan(abs(pair), vec2(1e38))));
  packed_weights.at[index] = pack_bfloat16(index / PAIRS % 2u == 0u ? high : low_part(pair, high));
#endif
}
