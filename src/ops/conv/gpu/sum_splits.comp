// Adds the partial sums of a split implicit GEMM, always in the same order, and finishes them.

#define OUTPUT_QUADS 0
#include "problem.glsl"

#include "epilogue.glsl"

layout(local_size_x = THREADS) in;

readonly BUFFER(5) Partials {
  float partials[];
};

void main() {
  uint index = group_index() * THREADS + gl_LocalInvocationIndex;
  if (index >= OUTPUTS) return;
  float sum = 0.0;
  for (uint split = 0u; split < SPLITS; ++split) sum += partials[split * OUTPUTS + index];
  finish(index, filter_of(index), sum);
}
