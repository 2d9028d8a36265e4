// Joins the records that splits of the keys have left, always in the same order. A thread takes
// four of a query's columns.

#include "problem.glsl"
#include "softmax.glsl"

#include "output.glsl"

layout(local_size_x = THREADS) in;

READS(0, vec4, records);

void main() {
  const uint QUADS = RECORD_SUMS / 4u;
  uint thread = group_index() * THREADS + gl_LocalInvocationIndex;
  uint row = thread / QUADS;
  if (row >= LISTED(SIZE_ROWS)) return;
  uint first = row * SPLITS * (QUADS + 1u);

  // A few records are loaded before any is waited for.
  const uint IN_FLIGHT = 8u;
  float peak = -INFINITY;
  precise float total = 0.0;
  precise vec4 sums = vec4(0.0);
  KEEP_ROLLED for (uint split = 0u; split < SPLITS; split += IN_FLIGHT) {
    vec2 states[IN_FLIGHT];
    vec4 parts[IN_FLIGHT];
    float earlier = peak;
    ALWAYS_UNROLL for (uint i = 0u; i < IN_FLIGHT; ++i) {
      uint record = first + (split + i) * (QUADS + 1u);
      states[i] = vec2(-INFINITY, 0.0);
      parts[i] = vec4(0.0);
      if (split + i >= SPLITS) continue;
      states[i] = records.at[record + QUADS].xy;
      parts[i] = records.at[record + thread % QUADS];
    }
    ALWAYS_UNROLL for (uint i = 0u; i < IN_FLIGHT; ++i) peak = higher(peak, states[i].x);
    total *= shrinkage(earlier, peak);
    sums *= shrinkage(earlier, peak);
    ALWAYS_UNROLL for (uint i = 0u; i < IN_FLIGHT; ++i) {
      float factor = shrinkage(states[i].x, peak);
      total = fma(states[i].y, factor, total);
      sums = fma(parts[i], vec4(factor), sums);
    }
  }
  emit(result_start(row / QUERIES, 0u), row % QUERIES, thread % QUADS * 4u, sums, peak, total);
}
