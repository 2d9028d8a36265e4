// Where a kernel's sums go. With split-K, several threads or workgroups share each of the OUTPUTS
// sums, and sum_splits.comp finishes it. With FINISHES_SPLITS the kernel does that itself.

CONSTANTS(split_k){SPLIT_K};

#if SPLIT_K
SIZE(SPLITS);
#if defined(FINISHES_SPLITS) && FINISHES_SPLITS
EXCHANGES(5, Sum, partials);
#include "../../gemm/gpu/epilogue.glsl"
#else
WRITES(5, Sum, partials);
#endif
#define emit(split, index, filter_index, sum) \
  partials.at[((split) * OUTPUTS + (index)) / UNIT] = sum
#else
const uint SPLITS = 1u;
#include "../../gemm/gpu/epilogue.glsl"
#define emit(split, index, filter_index, sum) finish(index, filter_index, sum)
#endif
