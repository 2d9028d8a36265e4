#define CAST(Type, x) Type(x)
#define FRAME
#define WORD(index) frame.at[index]
#define ARRAY(access, slot, Type, name) BUFFER(access, slot, Type, name)

#include "../../device/half_bits.glsl"

// These define the functions through which packed elements are reached. Where an element is part of
// a word, another thread may own the rest.
#define STORES_PART(words, index, per_word, bits)               \
  uint shift = uint(index % per_word) * (32u / uint(per_word)); \
  uint mask = 0xffffffffu >> (32u - 32u / uint(per_word));      \
  atomicAnd(words[index / per_word], ~(mask << shift));         \
  atomicOr(words[index / per_word], (bits) << shift)

#ifdef FLOAT16_STORAGE
#define Halves uint16_t
#define LOADS_HALVES(name, halves)            \
  float name(int i) {                         \
    return unpackHalf2x16(uint(halves[i])).x; \
  }
#define STORES_HALVES(name, halves)     \
  void name(int i, float x) {           \
    halves[i] = uint16_t(half_bits(x)); \
  }
#else
#define Halves uint
#define LOADS_HALVES(name, words)                          \
  float name(int i) {                                      \
    return unpackHalf2x16(words[i / 2] >> (i % 2 * 16)).x; \
  }
#define STORES_HALVES(name, words)          \
  void name(int i, float x) {               \
    STORES_PART(words, i, 2, half_bits(x)); \
  }
#endif

#define LOADS_BYTES(name, words)                        \
  bool name(int i) {                                    \
    return (words[i / 4] >> (i % 4 * 8) & 0xffu) != 0u; \
  }
#define STORES_BYTES(name, words)      \
  void name(int i, bool x) {           \
    STORES_PART(words, i, 4, uint(x)); \
  }

#define LOADS_ATOMIC_REALS(name, words) \
  float name(int i) {                   \
    return uintBitsToFloat(words[i]);   \
  }
#define STORES_ATOMIC_REALS(name, words) \
  void name(int i, float x) {            \
    words[i] = floatBitsToUint(x);       \
  }
#define ADDS_TO_REALS(name, words)                                                               \
  void name(int i, float x) {                                                                    \
    uint expected, seen = words[i];                                                              \
    do {                                                                                         \
      expected = seen;                                                                           \
      seen = atomicCompSwap(words[i], expected, floatBitsToUint(uintBitsToFloat(expected) + x)); \
    } while (seen != expected);                                                                  \
  }
