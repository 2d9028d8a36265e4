// Nothing but matrix products, into independent sums; see kernels.hpp.

layout(local_size_x = THREADS) in;

WRITES(0, float, outputs);
READS(1, float16_t, inputs);

void main() {
  LeftMatrix(float16_t) left;
  RightMatrix(float16_t) right;
  coopMatLoad(left, inputs.at, 0u, MATRIX_DEPTH, ROW_MAJOR);
  coopMatLoad(right, inputs.at, MATRIX_ROWS * MATRIX_DEPTH, MATRIX_COLUMNS, ROW_MAJOR);
  SumMatrix sums[SUMS];
  UNROLL for (uint s = 0u; s < SUMS; ++s) sums[s] = SumMatrix(float(s));

  for (uint i = 0u; i < launch_parameter(0); ++i) {
    UNROLL for (uint s = 0u; s < SUMS; ++s) sums[s] = coopMatMulAdd(left, right, sums[s]);
  }

  UNROLL for (uint s = 1u; s < SUMS; ++s) sums[0] += sums[s];
  uint subgroup = group_index() * (THREADS / SUBGROUP_THREADS) + gl_SubgroupID;
  coopMatStore(sums[0], outputs.at, subgroup * MATRIX_ROWS * MATRIX_COLUMNS, MATRIX_COLUMNS,
               ROW_MAJOR);
}
