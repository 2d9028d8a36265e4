// Straight from the definition: the fallback, and the baseline. SPLITS threads share each output,
// and take its terms in turn. It packs nothing, which suits a few very long sums.

#define OUTPUT_QUADS 0
#include "problem.glsl"

#include "split_k.glsl"
#include "summation.glsl"

layout(local_size_x = THREADS) in;

READS(0, uint, inputs);
READS(1, uint, weights);

void main() {
  const uint BLOCK = BLOCK_TERMS * SPLITS;
  const uint BLOCKS = (TERMS - 1u) / BLOCK + 1u;
  uint thread = group_index() * THREADS + gl_LocalInvocationIndex;
  uint index = thread / SPLITS;
  uint split = thread % SPLITS;
  if (index >= OUTPUTS) return;
  uint filter_index = filter_of(index);
  uint pixel = index / (OUTPUT_PLANE * ALL_FILTERS) * OUTPUT_PLANE +
               index / OUTPUT_PIXEL_STRIDE % OUTPUT_PLANE;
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
    end_block(total, sum, BLOCKS);
  }
  emit(split, index, filter_index, total);
}
