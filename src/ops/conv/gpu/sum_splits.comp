// Adds the partial sums of a split-K kernel, always in the same order, and finishes them.

#define OUTPUT_QUADS OUTPUT_HAS_QUADS
#include "problem.glsl"

#include "epilogue.glsl"
#include "summation.glsl"

layout(local_size_x = THREADS) in;

READS(5, Sum, partials);

void main() {
  const uint UNITS = OUTPUTS / UNIT;
  uint unit = group_index() * THREADS + gl_LocalInvocationIndex;
  if (unit >= UNITS) return;
  Sum total = Sum(0.0);
  Sum sum = Sum(0.0);
  for (uint split = 0u; split < SPLITS; ++split) {
    sum += partials.at[split * UNITS + unit];
    end_block(total, sum, SPLITS);
  }
  finish(unit * UNIT, filter_of(unit * UNIT), total);
}
