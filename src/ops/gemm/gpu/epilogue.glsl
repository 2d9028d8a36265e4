// What follows a sum: the bias, the residual, the activation and the store. With OUTPUT_QUADS the
// unit is four elements that are neighbours in memory, else one.

CONSTANTS(epilogue){
    HALF,
    HAS_BIAS,
    BIAS_HALF,
    HAS_RESIDUAL,
    COLUMNS_ADJACENT,  // Neighbouring outputs are of neighbouring columns, or filters.
    ACTIVATION,        // An Activation::Kind.
    SLOPE_BITS,        // Of a float.
};

#include "../../gemm/gpu/activation.glsl"

#if HAS_BIAS
READS(2, uint, biases);
#endif

float bias_of(uint filter_index) {
#if HAS_BIAS
  return LOAD(biases, BIAS_HALF, filter_index);
#else
  return 0.0;
#endif
}

#include "../../../device/half_bits.glsl"

#if OUTPUT_QUADS

#if HAS_RESIDUAL
READS(3, Quad, residuals);
#endif
WRITES(4, Quad, outputs);

void finish(uint index, uint filter_index, vec4 sums) {
  UNROLL for (uint i = 0u; i < 4u; ++i) sums[i] += bias_of(filter_index + i * COLUMNS_ADJACENT);
#if HAS_RESIDUAL
  sums += unpack_quad(residuals.at[index / 4u]);
#endif
  UNROLL for (uint i = 0u; i < 4u; ++i) sums[i] = activate(sums[i]);
#if HALF
  outputs.at[index / 4u] = uvec2(pair_bits(sums.xy), pair_bits(sums.zw));
#else
  outputs.at[index / 4u] = sums;
#endif
}

#else

#if HAS_RESIDUAL
READS(3, uint, residuals);
#endif

#if !HALF
WRITES(4, float, outputs);
void store(uint index, float value) {
  outputs.at[index] = value;
}
#elif defined(FLOAT16_STORAGE)
WRITES(4, uint16_t, outputs);
void store(uint index, float value) {
  outputs.at[index] = uint16_t(half_bits(value));
}
#else
UPDATES(4, uint, outputs);
// Another thread may own the word's other half.
void store(uint index, float value) {
  uint shift = (index & 1u) * 16u;
  atomicAnd(outputs.at[index >> 1], ~(0xffffu << shift));
  atomicOr(outputs.at[index >> 1], half_bits(value) << shift);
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
