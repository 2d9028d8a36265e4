#define CAST(Type, x) Type(x)
#define FRAME
#define WORD(index) frame.at[index]

#include "../../device/half_bits.glsl"

// These define the functions through which packed elements are reached. Where an element is part of
// a word, another thread may own the rest.
#define STORES_PART(words, index, per_word, bits)               \
  uint shift = uint(index % per_word) * (32u / uint(per_word)); \
  uint mask = 0xffffffffu >> (32u - 32u / uint(per_word));      \
  atomicAnd(words[index / per_word], ~(mask << shift));         \
  atomicOr(words[index / per_word], (bits) << shift)

#define BYTE_AT(words, index) (words[index / 4] >> (index % 4 * 8) & 0xffu)

#ifdef FLOAT16_STORAGE
#define Halves uint16_t
#define HALF_AT(halves, index) uint(halves[index])
#define STORES_HALF(halves, index, bits) halves[index] = uint16_t(bits)
#else
#define Halves uint
#define HALF_AT(words, index) (words[index / 2] >> (index % 2 * 16) & 0xffffu)
#define STORES_HALF(words, index, bits) STORES_PART(words, index, 2, bits)
#endif

#define LOADS_HALVES(name, halves)               \
  float name(int i) {                            \
    return unpackHalf2x16(HALF_AT(halves, i)).x; \
  }
#define STORES_HALVES(name, halves)       \
  void name(int i, float x) {             \
    STORES_HALF(halves, i, half_bits(x)); \
  }

// A store rounds to the nearest, ties to even, and keeps a NaN one.
#define LOADS_BFLOATS(name, halves)                   \
  float name(int i) {                                 \
    return uintBitsToFloat(HALF_AT(halves, i) << 16); \
  }
#define STORES_BFLOATS(name, halves)                                 \
  void name(int i, float x) {                                        \
    uint all_bits = floatBitsToUint(x);                              \
    uint rounded = (all_bits & 0x7fffffffu) > 0x7f800000u            \
                       ? all_bits | 0x400000u                        \
                       : all_bits + 0x7fffu + (all_bits >> 16 & 1u); \
    STORES_HALF(halves, i, rounded >> 16);                           \
  }

#define LOADS_SHORTS(name, halves)  \
  int name(int i) {                 \
    return int(HALF_AT(halves, i)); \
  }
#define STORES_SHORTS(name, halves)            \
  void name(int i, int x) {                    \
    STORES_HALF(halves, i, uint(x) & 0xffffu); \
  }

#define LOADS_BYTES(name, words)   \
  int name(int i) {                \
    return int(BYTE_AT(words, i)); \
  }
#define STORES_BYTES(name, words)              \
  void name(int i, int x) {                    \
    STORES_PART(words, i, 4, uint(x) & 0xffu); \
  }

#define LOADS_LOGICALS(name, words) \
  bool name(int i) {                \
    return BYTE_AT(words, i) != 0u; \
  }
#define STORES_LOGICALS(name, words)   \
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

// What an addition rounds away gathers in the element's carry, until that is enough to be added.
// The caller names the library's function, so that it is linked.
#define CARRIES_REALS(name, words, first_carry, lost_by_before_and_x)                        \
  void name(int i, float x) {                                                                \
    uint carry = first_carry + uint(i);                                                      \
    uint expected, seen;                                                                     \
    do {                                                                                     \
      seen = words[i];                                                                       \
      do {                                                                                   \
        expected = seen;                                                                     \
        precise float sum = uintBitsToFloat(expected) + x;                                   \
        seen = atomicCompSwap(words[i], expected, floatBitsToUint(sum));                     \
      } while (seen != expected);                                                            \
      float before = uintBitsToFloat(seen);                                                  \
      float lost = lost_by_before_and_x;                                                     \
      if (lost == 0.0) return;                                                               \
      float least = abs(before + x) / 16777216.0;                                            \
      seen = WORD(carry);                                                                    \
      do {                                                                                   \
        expected = seen;                                                                     \
        precise float kept = uintBitsToFloat(expected) + lost;                               \
        x = abs(kept) > least ? kept : 0.0;                                                  \
        seen = atomicCompSwap(WORD(carry), expected, x != 0.0 ? 0u : floatBitsToUint(kept)); \
      } while (seen != expected);                                                            \
    } while (x != 0.0);                                                                      \
  }
