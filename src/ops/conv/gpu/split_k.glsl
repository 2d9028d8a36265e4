// Where a kernel's sums go. With SPLITS > 1, several threads or workgroups share each sum, and
// sum_splits.comp finishes it.

#if SPLITS == 1
#include "epilogue.glsl"
#define emit(split, index, filter_index, sum) finish(index, filter_index, sum)
#else
WRITES(5, Sum, partials);
#define emit(split, index, filter_index, sum) \
  partials.at[((split) * OUTPUTS + (index)) / UNIT] = sum
#endif
