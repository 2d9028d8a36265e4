// A product with few rows, or a few very long sums: each element of B is used only once or twice,
// so it streams past and no tile is kept.
//
// A workgroup takes one row of A, a few columns and a split of the terms. LANES threads share each
// sum, and neighbouring threads read neighbouring elements of B.

#define OUTPUT_QUADS 0
#include "operands.glsl"

CONSTANTS(gemv){LANES, BLOCK_TERMS};
SIZE(OUTPUTS);

#include "../../gemm/gpu/split_k.glsl"
#include "../../gemm/gpu/summation.glsl"

layout(local_size_x = THREADS) in;

const uint COLUMNS = THREADS / LANES;
const uint LANE_STRIDE = B_ALONG_K != 0 ? 1u : COLUMNS;
const uint IN_FLIGHT = 8u;  // The terms that a thread loads before it waits for any.

shared float totals[THREADS];

float sum_of(uint row, uint column, uint term, uint end) {
  float total = 0.0;
  float sum = 0.0;
  while (term < end) {
    uint block_end = min(term + BLOCK_TERMS / IN_FLIGHT * IN_FLIGHT * LANES, end);
    KEEP_ROLLED for (; term < block_end; term += IN_FLIGHT * LANES) {
      vec2 factors[IN_FLIGHT];
      ALWAYS_UNROLL for (uint i = 0u; i < IN_FLIGHT; ++i) {
        uint own = term + i * LANES;
        factors[i] = vec2(0.0);
        if (own < end) factors[i] = vec2(a_at(row, own), b_at(column, own));
      }
      ALWAYS_UNROLL for (uint i = 0u; i < IN_FLIGHT; ++i) {
        sum = fma(factors[i].x, factors[i].y, sum);
      }
    }
    end_block(total, sum, COMPENSATED);
  }
  return total;
}

void main() {
  SIZED uint ACROSS = (N + COLUMNS - 1u) / COLUMNS;
  SIZED uint SPLIT_TERMS = ((K - 1u) / (SPLITS * LANES) + 1u) * LANES;
  uint thread = gl_LocalInvocationIndex;
  uint lane = thread / LANE_STRIDE % LANES;
  // Rows vary fastest, so that workgroups that run together share B in the cache.
  uint row = group_index() % M;
  uint rest = group_index() / M;
  uint column = rest % ACROSS * COLUMNS + (B_ALONG_K != 0 ? thread / LANES : thread % COLUMNS);
  uint split = rest / ACROSS % SPLITS;
  Matrices matrices = matrices_of(rest / ACROSS / SPLITS);

  uint first = split * SPLIT_TERMS;
  totals[thread] = sum_of(row_start(matrices, row), column_start(matrices, min(column, N - 1u)),
                          first + lane, min(first + SPLIT_TERMS, K));
  UNROLL for (uint rest_of_lanes = LANES / 2; rest_of_lanes > 0u; rest_of_lanes /= 2u) {
    barrier();
    if (lane < rest_of_lanes) totals[thread] += totals[thread + rest_of_lanes * LANE_STRIDE];
  }
  if (lane == 0u && column < N)
    emit(split, output_index(matrices, row, column), column, scaled(totals[thread]));
}
