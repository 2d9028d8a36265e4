// Splitting a float32 into a high and a low bfloat16, which are the top halves of two floats.

vec2 truncated(vec2 x) {
  return uintBitsToFloat(floatBitsToUint(x) & 0xffff0000u);
}

// Truncates.
uint pack_bfloat16(vec2 x) {
  return floatBitsToUint(x.x) >> 16 | floatBitsToUint(x.y) & 0xffff0000u;
}

// Scaled up by what truncation takes away on average. That rounds, and unlike an addition to the
// bits, it keeps every NaN.
vec2 before_truncation(vec2 x) {
  return x * 1.0028;
}

vec2 low_part(vec2 x, vec2 high) {
  return before_truncation(x - high);
}

// The high parts of the left operand are truncated. Those of the right are rounded, so that the
// product of the two low parts, which is left out, has no bias.
vec2 rounded_high_part(vec2 x) {
  return truncated(mix(x, before_truncation(x), lessThan(abs(x), vec2(1e38))));
}
