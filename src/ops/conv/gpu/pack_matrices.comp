// Rewrites the weights for matrix units, padded with zeros to whole panels, as matrices in the
// order [group][column][terms][part]. A thread writes one word.

#include "filters.glsl"

#include "../../gemm/gpu/matrix_parts.glsl"
#include "panels.glsl"

#include "matrix_weights.glsl"

CONSTANTS(pack_matrices){
    COUNTERS,  // Words of zeros after the weights, for matrix_splits.glsl.
};

layout(local_size_x = THREADS) in;

READS(0, uint, weights);
WRITES(1, uint, packed_weights);

shared uint words[THREADS];

// Two terms, in a matrix that runs filter by filter.
uint pair_at(uint matrix, uint word) {
  const uint PAIRS = MATRIX_DEPTH / 2;
  uint column = matrix / (COLUMN_LAYERS * PARTS);
  uint filter_index = column % COLUMNS * MATRIX_COLUMNS + word / PAIRS;
  uint first_term = matrix / PARTS % COLUMN_LAYERS * MATRIX_DEPTH + word % PAIRS * 2u;

  uvec2 bits = uvec2(0u);
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    uint term = first_term + i;
#if PADS_CHANNELS
    uint channel = term / (MATRIX_DEPTH * TAPS) * MATRIX_DEPTH + term % MATRIX_DEPTH;
    uint tap = term / MATRIX_DEPTH % TAPS;
#else
    uint channel = term < TERMS ? channel_of(term) : CHANNELS;
    uint tap = tap_of(term);
#endif
    if (filter_index >= FILTERS || channel >= CHANNELS) continue;
    uint source = weight_index(column / COLUMNS * FILTERS + filter_index, channel, tap);
    bits[i] = PARTS == 1 ? HALF_BITS(weights, source)
                         : floatBitsToUint(LOAD(weights, WEIGHTS_HALF, source));
  }

#if PARTS == 1
  return bits.x | bits.y << 16;
#else
  vec2 pair = uintBitsToFloat(bits);
  vec2 high = rounded_high_part(pair);
  return pack_bfloat16(matrix % 2u == 0u ? high : low_part(pair, high));
#endif
}

void deal(uint first_word) {
  RightMatrix(Part) matrix;
  coopMatLoad(matrix, words, first_word, MATRIX_DEPTH / 2, COLUMN_MAJOR);
  subgroupBarrier();
  ALWAYS_UNROLL for (uint i = 0u; i < THREAD_OCTETS * 4u; ++i) {
    PartWord parts;
    ALWAYS_UNROLL for (uint j = 0u; j < WORD_PARTS; ++j) parts[j] = matrix[WORD_PARTS * i + j];
    words[first_word + dealt_octet(i / 4u) * 4u + i % 4u] = word_of(parts);
  }
}

void main() {
  uint index = group_index() * THREADS + gl_LocalInvocationIndex;
  words[gl_LocalInvocationIndex] =
      index < WEIGHT_WORDS ? pair_at(index / MATRIX_WORDS, index % MATRIX_WORDS) : 0u;
  barrier();
  if (is_dealt() && gl_SubgroupID < THREADS / MATRIX_WORDS) deal(gl_SubgroupID * MATRIX_WORDS);
  barrier();
  if (index < WEIGHT_WORDS + COUNTERS) packed_weights.at[index] = words[gl_LocalInvocationIndex];
}
