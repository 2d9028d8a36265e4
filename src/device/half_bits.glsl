// The nearest float16, ties to even. packHalf2x16 may truncate, and flush subnormals.
#ifdef ROUNDS_TO_FLOAT16
uint pair_bits(vec2 x) {
  return packFloat2x16(f16vec2(x));
}

uint half_bits(float x) {
  return pair_bits(vec2(x, 0.0));
}
#else
uint half_bits(float x) {
  const uint SMALLEST_NORMAL = 0x38800000u;
  const uint EXPONENT_BIASES = 0x38000000u;
  uint magnitude = floatBitsToUint(x) & 0x7fffffffu;
  uint bits = magnitude < SMALLEST_NORMAL
                  ? uint(roundEven(abs(x) * 16777216.0))
                  : (magnitude - EXPONENT_BIASES + 0xfffu + ((magnitude >> 13) & 1u)) >> 13;
  return (magnitude > 0x7f800000u ? 0x7e00u : min(bits, 0x7c00u)) |
         ((floatBitsToUint(x) >> 16) & 0x8000u);
}

uint pair_bits(vec2 x) {
  return half_bits(x.x) | half_bits(x.y) << 16;
}
#endif
