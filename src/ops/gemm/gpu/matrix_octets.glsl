// An octet is eight elements on their way from device memory to matrix units: 16 bytes of each
// part.

#include "../../gemm/gpu/matrix_parts.glsl"

// As device memory has them: float16 in the first quad of words, or float32 in two.
struct Octet {
  uvec4 quads[PARTS];
};

Octet empty_octet() {
  Octet octet;
  ALWAYS_UNROLL for (uint i = 0u; i < PARTS; ++i) octet.quads[i] = uvec4(PADDING);
  return octet;
}

// The element must be zero so far.
void set_element(inout Octet octet, bool is_half, uint i, uint bits) {
  if (is_half) {
    octet.quads[0][i / 2u] |= bits << (i % 2u * 16u);
  } else {
    octet.quads[i / 4u % PARTS][i % 4u] = bits;
  }
}

// Gives a quad of words for each part.
Octet parts_of(Octet octet, bool is_half, bool is_right_operand) {
#ifdef INTEGERS
  octet.quads[0] ^= FLIP;
#endif
#if PARTS == 1
  return octet;
#else
  Octet parts;
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    uvec4 quad = octet.quads[i / 2u];
    vec2 pair = is_half ? unpackHalf2x16(octet.quads[0][i])
                        : uintBitsToFloat(i % 2u == 0u ? quad.xy : quad.zw);
    vec2 high = is_right_operand ? rounded_high_part(pair) : truncated(pair);
    parts.quads[0][i] = pack_bfloat16(is_right_operand ? high : pair);
    parts.quads[1][i] = pack_bfloat16(low_part(pair, high));
  }
  return parts;
#endif
}
