// A norm of each row, which is read once and kept in registers. LANES neighbouring threads share a
// row, and each holds QUADS runs of four elements that are so many apart.

#include "quads.glsl"

CONSTANTS(layer_norm){
    THREADS,      LANES, QUADS, LENGTH, HALF, OUTPUT_HALF, IS_CENTRED,
    FACTORS,       // One for a scale, and two with a bias.
    EPSILON_BITS,  // Of a float.
};

layout(local_size_x = THREADS) in;

READS(0, Quad, inputs);
#if FACTORS > 0
READS(1, vec4, scales);
#endif
#if FACTORS > 1
READS(2, vec4, biases);
#endif
WRITES(3, OutputQuad, outputs);

const uint ROW_QUADS = LENGTH / 4u;

#if LANES > SUBGROUP_THREADS
shared float subtotals[3][THREADS / SUBGROUP_THREADS];  // A list for each pass.
#endif

// Every thread of the row gets the same bits.
float mean_of(vec4 own, uint pass) {
  float total = (own.x + own.y) + (own.z + own.w);
  ALWAYS_UNROLL for (uint apart = 1u; apart < min(LANES, SUBGROUP_THREADS); apart *= 2u) {
    total += subgroupShuffleXor(total, apart);
  }
#if LANES > SUBGROUP_THREADS
  const uint SUBGROUPS = LANES / SUBGROUP_THREADS;
  if (gl_SubgroupInvocationID == 0u) subtotals[pass][gl_SubgroupID] = total;
  barrier();
  total = 0.0;
  ALWAYS_UNROLL for (uint i = 0u; i < SUBGROUPS; ++i) {
    total += subtotals[pass][gl_SubgroupID / SUBGROUPS * SUBGROUPS + i];
  }
#endif
  return mean_from(total, float(LENGTH));
}

void main() {
  uint thread = gl_SubgroupID * SUBGROUP_THREADS + gl_SubgroupInvocationID;
  uint lane = thread % LANES;
  uint rows = launch_parameter(0);
  uint row = group_index() * (THREADS / LANES) + thread / LANES;
  // Threads past the last row repeat it, since all must take part in the sums.
  uint first = min(row, rows - 1u) * ROW_QUADS + lane;
#define FOR_QUADS(i)                         \
  ALWAYS_UNROLL for (uint i = 0u; i < QUADS; \
                     ++i) if ((i + 1u) * LANES <= ROW_QUADS || i * LANES + lane < ROW_QUADS)

  precise vec4 x[QUADS];
  FOR_QUADS(i) x[i] = unpack_quad(inputs.at[first + i * LANES]);
  // The mean's own rounding may be larger than the spread, so a second pass corrects it.
  ALWAYS_UNROLL for (uint pass = 0u; pass < 2u * IS_CENTRED; ++pass) {
    vec4 sum = vec4(0.0);
    FOR_QUADS(i) sum += x[i];
    float mean = mean_of(sum, pass);
    FOR_QUADS(i) x[i] -= mean;
  }
  vec4 squares = vec4(0.0);
  FOR_QUADS(i) squares = fma(x[i], x[i], squares);
  float factor = inversesqrt(mean_of(squares, 2u) + intBitsToFloat(EPSILON_BITS));

  if (row >= rows) return;
  FOR_QUADS(i) {
    vec4 y = x[i] * factor;
#if FACTORS == 1
    y *= scales.at[i * LANES + lane];
#elif FACTORS == 2
    y = fma(y, scales.at[i * LANES + lane], biases.at[i * LANES + lane]);
#endif
    outputs.at[first + i * LANES] = pack_quad(y);
  }
}
