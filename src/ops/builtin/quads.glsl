// What the built-in kernels that take four elements at a time share. OUTPUT_HALF says whether they
// write float16.

#include "../gemm/gpu/declarations.glsl"
#include "../gemm/gpu/elements.glsl"

#include "../../device/half_bits.glsl"

#if OUTPUT_HALF
#define OutputQuad uvec2
uvec2 pack_quad(vec4 y) {
  return uvec2(pair_bits(y.xy), pair_bits(y.zw));
}
#else
#define OutputQuad vec4
vec4 pack_quad(vec4 y) {
  return y;
}
#endif

// A GPU's own quotient is rough, and the mean of equal elements should be that element.
float mean_from(float total, float count) {
  precise float rough = total * (1.0 / count);
  precise float refined = fma(fma(-rough, count, total), 1.0 / count, rough);
  return (floatBitsToUint(total) & 0x7f800000u) == 0x7f800000u ? total : refined;
}
