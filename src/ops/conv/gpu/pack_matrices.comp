// Rewrites the weights for matrix_gemm.comp, padded with zeros to whole panels, as matrices in the
// order [group][panel][terms][filters][part]. A thread writes one word.

#include "filters.glsl"

#include "matrix_weights.glsl"
#include "panels.glsl"
#include "parts.glsl"

layout(local_size_x = THREADS) in;

READS(0, uint, weights);
WRITES(1, uint, packed_weights);

const uint MATRIX_WORDS = MATRIX_OCTETS * 4u;
const uint PANEL_MATRICES = PANEL_TERMS / MATRIX_DEPTH * LAYER_MATRICES;
const uint WORDS = GROUPS * PANELS * PANEL_MATRICES * MATRIX_WORDS;

shared uint words[THREADS];

// Two terms, in a matrix that runs filter by filter.
uint pair_at(uint matrix, uint word) {
  const uint PAIRS = MATRIX_DEPTH / 2;
  uint panel = matrix / PANEL_MATRICES;
  uint filter_index =
      panel % PANELS * PANEL_N + matrix % LAYER_MATRICES / PARTS * MATRIX_COLUMNS + word / PAIRS;
  uint first_term = matrix % PANEL_MATRICES / LAYER_MATRICES * MATRIX_DEPTH + word % PAIRS * 2u;

  uvec2 bits = uvec2(0u);
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    uint term = first_term + i;
    if (filter_index >= FILTERS || term >= TERMS) continue;
    uint source =
        weight_index(panel / PANELS * FILTERS + filter_index, channel_of(term), tap_of(term));
    bits[i] = PARTS == 1 ? HALF_BITS(weights, source)
                         : floatBitsToUint(LOAD(weights, WEIGHTS_HALF, source));
  }

#if PARTS == 1
  return bits.x | bits.y << 16;
#else
  // The input's high parts are truncated. These are rounded, so that the product of the two low
  // parts, which is left out, has no bias.
  vec2 pair = uintBitsToFloat(bits);
  vec2 high = truncated(mix(pair, before_truncation(pair), lessThan(abs(pair), vec2(1e38))));
  return pack_bfloat16(matrix % 2u == 0u ? high : low_part(pair, high));
#endif
}

void deal(uint first_word) {
  WeightMatrix matrix;
  coopMatLoad(matrix, words, first_word, MATRIX_DEPTH / 2, COLUMN_MAJOR);
  subgroupBarrier();
  ALWAYS_UNROLL for (uint i = 0u; i < THREAD_OCTETS * 4u; ++i) {
    words[first_word + dealt_octet(i / 4u) * 4u + i % 4u] =
        word_of(PartPair(matrix[2u * i], matrix[2u * i + 1u]));
  }
}

void main() {
  uint index = group_index() * THREADS + gl_LocalInvocationIndex;
  words[gl_LocalInvocationIndex] =
      index < WORDS ? pair_at(index / MATRIX_WORDS, index % MATRIX_WORDS) : 0u;
  barrier();
  if (is_dealt() && gl_SubgroupID < THREADS / MATRIX_WORDS) deal(gl_SubgroupID * MATRIX_WORDS);
  barrier();
  if (index < WORDS) packed_weights.at[index] = words[gl_LocalInvocationIndex];
}
