// Blocked summation, which ops/gemm/summation.hpp explains.

CONSTANTS(summation){PLAIN_BLOCKS};

// The values of Summation.
#define ONE_BLOCK 0
#define PLAIN 1
#define COMPENSATED 2

// Moves the sum of a block into the total of all the blocks. What rounding leaves out of a
// compensated total stays in `sum` for the next block, as in Kahan's summation.
#define DEFINE_END_BLOCK(Type)                                      \
  void end_block(inout Type total, inout Type sum, int summation) { \
    if (summation != COMPENSATED) {                                 \
      total = summation == ONE_BLOCK ? sum : total + sum;           \
      sum = Type(0.0);                                              \
      return;                                                       \
    }                                                               \
    precise Type rounded = total + sum;                             \
    precise Type lost = (total - rounded) + sum;                    \
    sum = mix(lost, Type(0.0), isinf(rounded));                     \
    total = rounded;                                                \
  }

DEFINE_END_BLOCK(float)
DEFINE_END_BLOCK(vec4)

// Integers are exact in any order.
void end_block(inout uvec4 total, inout uvec4 sum, int summation) {
  total += sum;
  sum = uvec4(0u);
}
