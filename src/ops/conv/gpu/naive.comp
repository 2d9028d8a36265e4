// Straight from the definition: the fallback, and the baseline. SPLITS threads share each output,
// and take its terms in turn. It packs nothing, which suits a few very long sums.

#define OUTPUT_QUADS 0
#include "problem.glsl"

#include "../../gemm/gpu/split_k.glsl"
#include "../../gemm/gpu/summation.glsl"

CONSTANTS(naive){BLOCK_TERMS, SUMMATION};

layout(local_size_x = THREADS) in;

READS(0, uint, inputs);
READS(1, uint, weights);

void main() {
  SIZED uint BLOCK = BLOCK_TERMS * SPLITS;
  SIZED uint BLOCKS = (TERMS - 1u) / BLOCK + 1u;
  uint thread = group_index() * THREADS + gl_LocalInvocationIndex;
  uint index = thread / SPLITS;
  uint split = thread % SPLITS;
  if (index >= OUTPUTS) return;
  uint plane = QUOTIENT(index, OUTPUT_PLANE);
  uint filter_index = (OUTPUT_NHWC != 0 ? index : plane) % ALL_FILTERS;
  uint pixel = OUTPUT_NHWC != 0
                   ? index / ALL_FILTERS
                   : plane / ALL_FILTERS * OUTPUT_PLANE + REMAINDER(index, OUTPUT_PLANE);
  Window window = window_of(pixel, filter_index / FILTERS);

  float total = 0.0;
  float sum = 0.0;
  for (uint block = 0u; block < BLOCKS; ++block) {
    uint end = min((block + 1u) * BLOCK, TERMS);
    for (uint term = block * BLOCK + split; term < end; term += SPLITS) {
      uint offset;
      float x = 0.0;
      if (locate(window, term / TAPS, term % TAPS, offset)) x = LOAD(inputs, HALF, offset);
      sum = fma(x, LOAD(weights, WEIGHTS_HALF, weight_index(filter_index, 0u, term)), sum);
    }
    end_block(total, sum, SUMMATION);
  }
  emit(split, index, filter_index, total);
}
