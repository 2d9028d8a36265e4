// What follows a sum: the bias, the residual, the activation and the store. With OUTPUT_QUADS the
// unit is four neighbouring filters, else one element.

#include "activation.glsl"

#if HAS_BIAS
readonly BUFFER(2) Bias {
  uint biases[];
};
#endif

float bias_of(uint filter_index) {
#if HAS_BIAS
  return LOAD(biases, BIAS_HALF, filter_index);
#else
  return 0.0;
#endif
}

// Rounds to the nearest float16, ties to even. packHalf2x16 may truncate, and then would also turn
// an overflow into the largest finite value.
float round_to_half(float x) {
  uint bits = floatBitsToUint(x);
  uint magnitude = bits & 0x7fffffffu;
  uint rounded = (magnitude + 0xfffu + ((magnitude >> 13) & 1u)) & ~0x1fffu;
  if (rounded > 0x477fe000u) rounded = 0x7f800000u;
  return is_nan(x) ? x : uintBitsToFloat(rounded | (bits ^ magnitude));
}

#if OUTPUT_QUADS

#if HAS_RESIDUAL
readonly BUFFER(3) Residual {
  Quad residuals[];
};
#endif
writeonly BUFFER(4) Output {
  Quad outputs[];
};

void finish(uint index, uint filter_index, vec4 sums) {
  UNROLL for (uint i = 0u; i < 4u; ++i) sums[i] += bias_of(filter_index + i);
#if HAS_RESIDUAL
  sums += unpack_quad(residuals[index / 4u]);
#endif
  UNROLL for (uint i = 0u; i < 4u; ++i) sums[i] = activate(sums[i]);
#if HALF
  UNROLL for (uint i = 0u; i < 4u; ++i) sums[i] = round_to_half(sums[i]);
  outputs[index / 4u] = uvec2(packHalf2x16(sums.xy), packHalf2x16(sums.zw));
#else
  outputs[index / 4u] = sums;
#endif
}

#else

#if HAS_RESIDUAL
readonly BUFFER(3) Residual {
  uint residuals[];
};
#endif

#if !HALF
writeonly BUFFER(4) Output {
  float outputs[];
};
void store(uint index, float value) {
  outputs[index] = value;
}
#elif defined(FLOAT16_STORAGE)
writeonly BUFFER(4) Output {
  uint16_t outputs[];
};
void store(uint index, float value) {
  outputs[index] = uint16_t(packHalf2x16(vec2(round_to_half(value), 0.0)));
}
#else
BUFFER(4) Output {
  uint outputs[];
};
// Another thread may own the word's other half.
void store(uint index, float value) {
  uint shift = (index & 1u) * 16u;
  atomicAnd(outputs[index >> 1], ~(0xffffu << shift));
  atomicOr(outputs[index >> 1], packHalf2x16(vec2(round_to_half(value), 0.0)) << shift);
}
#endif

void finish(uint index, uint filter_index, float sum) {
  sum += bias_of(filter_index);
#if HAS_RESIDUAL
  sum += LOAD(residuals, HALF, index);
#endif
  store(index, activate(sum));
}

#endif
