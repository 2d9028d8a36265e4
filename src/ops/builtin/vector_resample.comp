// Short weighted sums by a table, as resample.f90 gives them, for a vector of the inner axis at a
// time.

#include "vectors.glsl"

CONSTANTS(vector_resample){INPUT_HALF, TAPS};
SIZE(COUNT);
SIZE(VECTORS);  // Along the inner axis.
SIZE(LENGTH);
SIZE(OUTPUT_LENGTH);
SIZE(OUTPUT_OFFSET);
SIZE(OUTPUT_PITCH);
SIZE(FILL_BITS);

READS(0, InputVector, inputs);
READS(1, int, sources);
READS(2, float, weights);
WRITES(3, OutputVector, outputs);

void main() {
  uint thread = group_index() * THREADS + gl_LocalInvocationIndex;
  if (thread >= COUNT) return;
  uint row = QUOTIENT(thread, VECTORS);
  uint inner = (thread - row * VECTORS) * LANES;
  uint outer = QUOTIENT(row, OUTPUT_LENGTH);
  uint first_tap = (row - outer * OUTPUT_LENGTH) * TAPS;

  Vector totals = ZEROS;
  UNROLL for (uint tap = 0u; tap < TAPS; ++tap) {
    int source = sources.at[first_tap + tap];
    float weight = weights.at[first_tap + tap];
    Vector next =
        LOAD_VECTOR(inputs, (outer * LENGTH + uint(max(source, 0))) * (VECTORS * LANES) + inner);
    if (weight == 0.0) continue;
    UNROLL for (uint lane = 0u; lane < LANES; ++lane) {
      float x = uintBitsToFloat(source < 0 ? FILL_BITS : LANE(next, lane));
      precise float total = fma(weight, x, uintBitsToFloat(LANE(totals, lane)));
      LANE(totals, lane) = floatBitsToUint(total);
    }
  }
  STORE_VECTOR(outputs, OUTPUT_OFFSET + row * OUTPUT_PITCH + inner, totals);
}
