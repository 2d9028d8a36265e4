// Adds the partial sums of a split-K kernel, always in the same order, and finishes them.

#include "declarations.glsl"
#include "elements.glsl"

CONSTANTS(sum_splits){THREADS, OUTPUT_QUADS};
SIZE(OUTPUTS);
SIZE(SPLITS);
SIZE(BIASES);
SIZE(BIAS_STRIDE);  // So many outputs in a row share their bias.
#ifdef SIZE_OUTPUT_WIDTH
SIZE(OUTPUT_HEIGHT);
SIZE(OUTPUT_WIDTH);
SIZED uint OUTPUT_PLANE = OUTPUT_HEIGHT * OUTPUT_WIDTH;
#endif

#include "epilogue.glsl"
#include "summation.glsl"

layout(local_size_x = THREADS) in;

READS(5, Sum, partials);

void main() {
  SIZED uint UNITS = OUTPUTS / UNIT;
  uint unit = group_index() * THREADS + gl_LocalInvocationIndex;
  if (unit >= UNITS) return;
  precise Sum total = Sum(0.0);  // Or a compiler that knows the count may add in another order.
  if (SPLITS <= PLAIN_BLOCKS) {
    for (uint split = 0u; split < SPLITS; ++split) total += partials.at[split * UNITS + unit];
  } else {
    Sum sum = Sum(0.0);
    for (uint split = 0u; split < SPLITS; ++split) {
      sum += partials.at[split * UNITS + unit];
      end_block(total, sum, COMPENSATED);
    }
  }
  uint run = QUOTIENT(unit * UNIT, BIAS_STRIDE);
  finish(unit * UNIT, REMAINDER(run, BIASES), total);
}
