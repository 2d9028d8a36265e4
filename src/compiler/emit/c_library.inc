#include <stdbool.h>
#include <stdint.h>

typedef uint32_t uint;
#define EXPORT __attribute__((visibility("default")))
#define CAST(Type, x) ((Type)(x))
#define FRAME frame,
#define WORD(at) frame[at]
#define precise

// @ decode b
bool decode_b(const uint* frame, uint at) {
  return frame[at] != 0;
}

// @ encode b
void encode_b(uint* frame, uint at, bool value) {
  frame[at] = value;
}

// @ decode ir
$T decode_$S(const uint* frame, uint at) {
  $T value;
  __builtin_memcpy(&value, frame + at, sizeof value);
  return value;
}

// @ encode ir
void encode_$S(uint* frame, uint at, $T value) {
  __builtin_memcpy(frame + at, &value, sizeof value);
}

// @ atomic_add i
void atomic_add_$S($T* atom, $T value) {
  __atomic_fetch_add(atom, value, __ATOMIC_RELAXED);
}

// @ atomic_add f
float atomic_add_f32(float* atom, float value) {
  float seen, sum;
  __atomic_load(atom, &seen, __ATOMIC_RELAXED);
  do sum = seen + value;
  while (!__atomic_compare_exchange(atom, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return seen;
}

// @ count_ones i
int count_ones_$S($T x) {
  return __builtin_popcountll(($U)x);
}

// @ leading_zeros i
int leading_zeros_$S($T x) {
  return x == 0 ? $BITS : __builtin_clzll(($U)x) - (64 - $BITS);
}

// @ is_nan r
bool is_nan_$S($T x) {
  return x != x;
}

// @ divide r
$T divide_$S($T a, $T b) {
  return a / b;
}
