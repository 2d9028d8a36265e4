// What follows a sum: the bias, the residual, the activation, the tail and the store. With
// OUTPUT_QUADS the unit is four elements that are neighbours in memory, else one.

CONSTANTS(epilogue){
    HALF,
    HAS_BIAS,
    BIAS_HALF,
    HAS_RESIDUAL,
    COLUMNS_ADJACENT,  // Neighbouring outputs are of neighbouring columns, or filters.
    ACTIVATION,        // An Activation::Kind.
    SLOPE_BITS,        // Of a float.
    FUSED,             // It has the constants of epilogue_places.glsl, and the next three.
};
#if !FUSED
#define HAS_TAIL 0
#define HAS_OPERAND 0
#define TAIL_VECTORS 0
#endif

#include "../../../device/half_bits.glsl"
#include "../../gemm/gpu/activation.glsl"
#include "../../gemm/gpu/epilogue_places.glsl"

// `biases_at` gives those of a unit.
#if !HAS_BIAS
#define bias_of(filter_index) 0.0
#define biases_at(filter_index) Sum(0.0)
#elif OUTPUT_QUADS && COLUMNS_ADJACENT
#if BIAS_HALF
READS(2, uvec2, biases);
vec4 biases_at(uint filter_index) {
  uvec2 quad = biases.at[filter_index / 4u];
  return vec4(unpackHalf2x16(quad.x), unpackHalf2x16(quad.y));
}
#else
READS(2, vec4, biases);
#define biases_at(filter_index) biases.at[(filter_index) / 4u]
#endif
#define bias_of(filter_index) biases_at(filter_index)[(filter_index) % 4u]
#else
READS(2, uint, biases);
float bias_of(uint filter_index) {
  return LOAD(biases, BIAS_HALF, filter_index);
}
#define biases_at(filter_index) Sum(bias_of(filter_index))
#endif

#if OUTPUT_QUADS

#define Stored Quad
#define UNIT_AT(tensor, index) unpack_quad(tensor.at[(index) / 4u])
#define ELEMENT(unit, i) unit[i]

WRITES(4, Quad, outputs);
#if HALF
#define store(index, sums) outputs.at[(index) / 4u] = uvec2(pair_bits(sums.xy), pair_bits(sums.zw))
#else
#define store(index, sums) outputs.at[(index) / 4u] = sums
#endif

#else

#define Stored uint
#define UNIT_AT(tensor, index) LOAD(tensor, HALF, index)
#define ELEMENT(unit, i) unit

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

#endif

#if HAS_RESIDUAL
READS(3, Stored, residuals);
#endif
#if HAS_OPERAND
READS(6, Stored, tail_operands);
#endif
#if HAS_TAIL
// A builtin::ChainFunction, whose definition follows the shader.
float chained(float activated, float operand, float first, float second);
#endif

// `index` is the unit's in a dense output.
void finish(uint index, uint filter_index, Sum sums) {
  Places places = places_of(index, filter_index);
  if (!places.is_kept) return;
  sums += biases_at(filter_index);
#if HAS_RESIDUAL
  sums += UNIT_AT(residuals, places.of_residual);
#endif
  UNROLL for (uint i = 0u; i < UNIT; ++i) ELEMENT(sums, i) = activate(ELEMENT(sums, i));
#if HAS_TAIL
  Sum operand = Sum(0.0);
#if HAS_OPERAND
  operand = UNIT_AT(tail_operands, places.of_operand);
#endif
  Sum first = TAIL_VECTORS > 0 ? biases_at(filter_index + SUM_COLUMNS) : Sum(0.0);
  Sum second = TAIL_VECTORS > 1 ? biases_at(filter_index + 2u * SUM_COLUMNS) : Sum(0.0);
  UNROLL for (uint i = 0u; i < UNIT; ++i) {
    ELEMENT(sums, i) =
        chained(ELEMENT(sums, i), ELEMENT(operand, i), ELEMENT(first, i), ELEMENT(second, i));
  }
#endif
  store(places.of_output, sums);
}

// Loads what `finish` will, to bring it into the cache. The result means nothing.
float touch(uint index, uint filter_index) {
  Sum loaded = biases_at(filter_index);
#if HAS_RESIDUAL
  Places places = places_of(index, filter_index);
  if (places.is_kept) loaded += UNIT_AT(residuals, places.of_residual);
#endif
  return ELEMENT(loaded, 0);
}
