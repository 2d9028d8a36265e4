// How kernels read float32 and float16 elements. HALF says which the input and the output are.

// Buffers are declared as words, so that float16 needs no extension: two share a word.
#define HALF_BITS(words, index) (words.at[(index) >> 1] >> (((index) & 1u) * 16u) & 0xffffu)
#define LOAD(words, is_half, index) \
  ((is_half) != 0 ? unpackHalf2x16(HALF_BITS(words, index)).x : uintBitsToFloat(words.at[index]))

// Four neighbouring elements, read or written at once.
#if defined(HALF) && HALF
#define Quad uvec2
vec4 unpack_quad(uvec2 quad) {
  return vec4(unpackHalf2x16(quad.x), unpackHalf2x16(quad.y));
}
#else
#define Quad vec4
vec4 unpack_quad(vec4 quad) {
  return quad;
}
#endif

// With INTEGERS, an element is the bits of two or four 8-bit codes, and a sum those of an int.
// PADDING is a word of the input outside the image. FLIP makes a word's codes signed.
#ifdef INTEGERS
#define Numbers uvec4
#define numbers_of(bits) (bits)
#define PADDING uint(PADDING_WORD)
#define FLIP (INPUT_SIGNED != 0 ? 0u : 0x80808080u)
#else
#define Numbers vec4
#define numbers_of(bits) uintBitsToFloat(bits)
#define PADDING 0u
#endif

// The unit in which a kernel finishes its sums.
#if defined(OUTPUT_QUADS) && OUTPUT_QUADS
#define Sum Numbers
const uint UNIT = 4u;
#else
#define Sum float
const uint UNIT = 1u;
#endif
