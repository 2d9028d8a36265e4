// Blocked summation, which ops/conv/summation.hpp explains. PLAIN_BLOCKS is its kPlainBlocks.

// Moves the sum of a block into the total of all the blocks. What rounding leaves out of a long
// total stays in `sum` for the next block, as in Kahan's summation.
#define DEFINE_END_BLOCK(Type)                                    \
  void end_block(inout Type total, inout Type sum, uint blocks) { \
    if (blocks <= PLAIN_BLOCKS) {                                 \
      total = blocks == 1u ? sum : total + sum;                   \
      sum = Type(0.0);                                            \
      return;                                                     \
    }                                                             \
    precise Type rounded = total + sum;                           \
    precise Type lost = (total - rounded) + sum;                  \
    sum = mix(lost, Type(0.0), isinf(rounded));                   \
    total = rounded;                                              \
  }

DEFINE_END_BLOCK(float)
DEFINE_END_BLOCK(vec4)
