// The 16-bit operands of matrix units.
//
// With PARTS == 1 they are float16 as they stand. With PARTS == 2 each float32 is split into a high
// and a low bfloat16, which keep its range and 16 of its bits. Three
// of the four products of such parts are summed.
//
// With INTEGERS, 16 bits are two codes. Matrices of int8 that are twice as deep hold the same
// bytes. Where they are no deeper, operands travel as float16, and are parted when they are
// multiplied.

#include "../../gemm/gpu/parts.glsl"

CONSTANTS(matrix_parts){PARTS};

#extension GL_EXT_spirv_intrinsics : require

#if OPERAND_DEPTH != MATRIX_DEPTH
#define Part int8_t
#define PartWord i8vec4
#elif PARTS == 1
#define Part float16_t
#define PartWord f16vec2
#else
#define Part bfloat16_t
#define PartWord bf16vec2
#endif
const uint WORD_PARTS = 2 * OPERAND_DEPTH / MATRIX_DEPTH;

// OpBitcast. GLSL's own casts of bfloat16 need 16-bit integers.
spirv_instruction(id = 124) PartWord parts_in(uint word);
spirv_instruction(id = 124) uint word_of(PartWord parts);
