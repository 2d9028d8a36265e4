// The epilogue of an integer layer, as ops/gemm/requantisation.hpp defines it. Its unit is four
// filters of one pixel.

CONSTANTS(requantise){
    SUM_COLUMNS,  HAS_RESIDUAL, RESIDUAL_SIGNED,
    ROUNDS_FIRST, GIVES_SUMS,   GIVES_CODES,  // With neither, it gives float32.
};

READS(2, uvec4, factors);
READS(6, vec4, levels);
#if HAS_RESIDUAL
READS(3, uint, residuals);
#endif
#if GIVES_CODES
WRITES(4, uint, outputs);
#else
WRITES(4, uvec4, outputs);
#endif

#define FACTORS_AT(row, filter_index) factors.at[((row) * SUM_COLUMNS + (filter_index)) / 4u]

struct Levels {
  float first_least, first_most, step, residual_step, residual_zero, least, most, zero;
};

Levels own_levels() {
  vec4 a = levels.at[0];
  vec4 b = levels.at[1];
  return Levels(a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w);
}

// Adding this rounds a small number to a whole one, which is then the sum's low bits. GPUs convert
// several times more slowly than they add.
const float ROUNDER = 12582912.0;

void finish(uint index, uint filter_index, Sum sums) {
  sums += FACTORS_AT(0u, filter_index);
#if GIVES_SUMS
  outputs.at[index / 4u] = sums;
#else
  Levels level = own_levels();
  precise vec4 y = fma(vec4(ivec4(sums)), uintBitsToFloat(FACTORS_AT(1u, filter_index)),
                       uintBitsToFloat(FACTORS_AT(2u, filter_index)));
#if ROUNDS_FIRST
  y = ((clamp(y, level.first_least, level.first_most) + ROUNDER) - ROUNDER) * level.step;
#endif
#if HAS_RESIDUAL
  uint word = residuals.at[index / 4u] ^ (RESIDUAL_SIGNED != 0 ? 0x80808080u : 0u);
  uvec4 bytes = uvec4(word) >> uvec4(0, 8, 16, 24) & 0xffu;
  precise float zero = level.residual_zero + (ROUNDER + 128.0 * RESIDUAL_SIGNED);
  y = fma(uintBitsToFloat(bytes | floatBitsToUint(ROUNDER)) - zero, vec4(level.residual_step), y);
#endif
  y = clamp(y, level.least, level.most);
#if GIVES_CODES
  y = (y + ROUNDER) + level.zero;
  uvec4 bits = floatBitsToUint(y);
  outputs.at[index / 4u] = bitfieldInsert(bitfieldInsert(bits.x, bits.y, 8, 8),
                                          bitfieldInsert(bits.z, bits.w, 8, 8), 16, 16);
#else
  outputs.at[index / 4u] = floatBitsToUint(y);
#endif
#endif
}

// Loads what `finish` will, to bring it into the cache. The result means nothing.
float touch(uint index, uint filter_index) {
  uint loaded = FACTORS_AT(0u, filter_index).x;
#if !GIVES_SUMS
  loaded ^= FACTORS_AT(1u, filter_index).x ^ FACTORS_AT(2u, filter_index).x ^
            floatBitsToUint(levels.at[0].x);
#endif
#if HAS_RESIDUAL
  loaded ^= residuals.at[index / 4u];
#endif
  return uintBitsToFloat(loaded);
}
