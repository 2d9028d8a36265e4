// An attention's sizes, and where its operands lie. launch.hpp is its other half.

#include "../../gemm/gpu/declarations.glsl"

CONSTANTS(problem){
    THREADS,     DEPTH, VALUE_DEPTH, ALIGNMENT, HALF, KEY_HALF,
    QUERY_WORDS,  // The words in one access to four elements of a query or an output.
};

// There are more sizes than launch parameters, so a size-free kernel reads them from a table.
#if SIZE_FREE
READS(7, uint, sizes);
#define LISTED(NAME) sizes.at[NAME]
#else
#define LISTED(NAME) uint(NAME)
#endif

SIZED uint MIDDLE = LISTED(SIZE_MIDDLE);  // The second and the third batch axis.
SIZED uint INNER = LISTED(SIZE_INNER);
SIZED uint QUERIES = LISTED(SIZE_QUERIES);
SIZED uint KEYS = LISTED(SIZE_KEYS);
SIZED uint SPLITS = LISTED(SIZE_SPLITS);

uvec3 batch_place(uint head) {
  uint rest = head / INNER;
  return uvec3(rest / MIDDLE, rest % MIDDLE, head % INNER);
}

// OPERAND is QUERY, KEY, VALUE, MASK0 to MASK2, or OUTPUT.
#define HEAD_START(OPERAND, place)                                     \
  (LISTED(OPERAND##_OFFSET) + (place).x * LISTED(OPERAND##_BY_OUTER) + \
   (place).y * LISTED(OPERAND##_BY_MIDDLE) + (place).z * LISTED(OPERAND##_BY_INNER))

// A buffer's type is as many words as its alignment allows.
#define Words1 uint
#define Words2 uvec2
#define Words4 uvec4
#define WORDS_OF(count) Words##count
#define Words(count) WORDS_OF(count)

uvec4 widened(uint word) {
  return uvec4(word);
}

uvec4 widened(uvec2 words) {
  return words.xyxy;
}

uvec4 widened(uvec4 words) {
  return words;
}

// Defines `read_NAME`, which gives the bits of SIZE neighbouring elements. Those from `count` on
// are not read, and are zero.
#define DEFINE_READ(name, IS_HALF, WORDS, SIZE)                                          \
  uvec4 read_##name(uint index, int count) {                                             \
    const uint PER_WORD = IS_HALF != 0 ? 2u : 1u;                                        \
    uvec4 words = uvec4(0u);                                                             \
    if (ALIGNMENT < PER_WORD) {                                                          \
      ALWAYS_UNROLL for (uint i = 0u; i < SIZE; ++i) {                                   \
        if (int(i) >= count) continue;                                                   \
        uint word = widened(name.at[(index + i) / 2u]).x;                                \
        words[i / 2u] |= (word >> ((index + i) % 2u * 16u) & 0xffffu) << (i % 2u * 16u); \
      }                                                                                  \
      return words;                                                                      \
    }                                                                                    \
    ALWAYS_UNROLL for (uint i = 0u; i < SIZE / PER_WORD; i += WORDS) {                   \
      if (int(i * PER_WORD) >= count) continue;                                          \
      uvec4 got = widened(name.at[index / (PER_WORD * WORDS) + i / WORDS]);              \
      ALWAYS_UNROLL for (uint j = 0u; j < WORDS; ++j) words[i + j] = got[j];             \
    }                                                                                    \
    return words;                                                                        \
  }

// The first four elements that a read gave.
vec4 floats_of(uvec4 words, int is_half) {
  return is_half != 0 ? vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y))
                      : uintBitsToFloat(words);
}
