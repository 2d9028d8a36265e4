// The 16-bit operands of matrix units.
//
// With PARTS == 1 they are float16 as they stand. With PARTS == 2 each float32 is split into a high
// and a low bfloat16, which keep its range and 16 of its bits. Three
// of the four products of such parts are summed.

#include "../../gemm/gpu/parts.glsl"

CONSTANTS(matrix_parts){PARTS};

#if PARTS == 1
#define Part float16_t
#define PartPair f16vec2
#else
#define Part bfloat16_t
#define PartPair bf16vec2
#endif
