// One stage of a sum along the middle axis of [outer][length][4 * INNER_QUADS], into
// [outer][parts][4 * INNER_QUADS]. A workgroup takes one part of COLUMNS quads, and LANES threads
// share each of its sums.

#include "quads.glsl"

CONSTANTS(column_sums){THREADS, LANES, INNER_QUADS, HALF, OUTPUT_HALF};

layout(local_size_x = THREADS) in;

READS(0, Quad, inputs);
WRITES(1, OutputQuad, outputs);

const uint COLUMNS = THREADS / LANES;
const uint ACROSS = (INNER_QUADS + COLUMNS - 1u) / COLUMNS;
const uint IN_FLIGHT = 8u;  // The terms that a thread loads before it waits for any.

shared vec4 totals[THREADS];

void main() {
  uint length = launch_parameter(0);
  uint parts = launch_parameter(1);
  float divisor = uintBitsToFloat(launch_parameter(2));
  uint thread = gl_LocalInvocationIndex;
  uint lane = thread / COLUMNS;
  uint column = group_index() % ACROSS * COLUMNS + thread % COLUMNS;
  uint result = group_index() / ACROSS;
  uint outer = result / parts;
  uint part = result - outer * parts;

  uint first = outer * length * INNER_QUADS + min(column, INNER_QUADS - 1u);
  uint step = parts * LANES;
  precise vec4 total = vec4(0.0);
  KEEP_ROLLED for (uint row = part * LANES + lane; row < length; row += IN_FLIGHT * step) {
    vec4 terms[IN_FLIGHT];
    ALWAYS_UNROLL for (uint i = 0u; i < IN_FLIGHT; ++i) {
      uint own = row + i * step;
      terms[i] = own < length ? unpack_quad(inputs.at[first + own * INNER_QUADS]) : vec4(0.0);
    }
    ALWAYS_UNROLL for (uint i = 0u; i < IN_FLIGHT; ++i) total += terms[i];
  }
  totals[thread] = total;
  barrier();
  if (lane > 0u || column >= INNER_QUADS) return;
  ALWAYS_UNROLL for (uint i = 1u; i < LANES; ++i) total += totals[thread + i * COLUMNS];

  ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) total[i] = mean_from(total[i], divisor);
  outputs.at[result * INNER_QUADS + column] = pack_quad(total);
}
