// A chain of reals, a vector at a time. vector_chain.cpp adds the inputs' declarations and
// `computed`, and lists the words that describe the walk.

#include "vectors.glsl"

CONSTANTS(vector_chain){
    RANK,
    PATHS,  // The inputs that are arrays, and then the output.
    PER_THREAD,
    IN_FRAME,  // The words are too many for launch parameters.
};

#if IN_FRAME
READS(0, uvec4, frame);
#define WORD(i) frame.at[launch_argument + (i) / 4][(i) % 4]
#else
#define WORD(i) launch_parameter(i)
#endif
#define EXTENT(axis) WORD(1 + 2 * (axis))
#define RECIPROCAL(axis) WORD(2 + 2 * (axis))
#define FIRST(path) WORD(2 * RANK - 1 + (path) * (RANK + 1))
#define STRIDE(path, axis) WORD(2 * RANK + (path) * (RANK + 1) + (axis))
#define EXTRA(i) WORD(2 * RANK - 1 + PATHS * (RANK + 1) + (i))

// One element of an array that has the type uint.
#define ONE_FLOAT(words, place) words.at[place]
#define ONE_HALF(words, place) widened(HALF_BITS(words, place)).x
#define ONE_INT8(words, place) of_codes(words.at[(place) / 4u], true)[(place) % 4u]
#define ONE_UINT8(words, place) of_codes(words.at[(place) / 4u], false)[(place) % 4u]

struct Walked {
  uint places[PATHS];
};

Vector computed(Walked walked);
void store(uint place, Vector result);

Walked walk_to(uint position) {
  Walked walked;
  ALWAYS_UNROLL for (int path = 0; path < PATHS; ++path) walked.places[path] = FIRST(path);
  ALWAYS_UNROLL for (int axis = 0; axis < RANK; ++axis) {
    uint index = position;
    if (axis < RANK - 1) {
      position = quotient(index, EXTENT(axis), RECIPROCAL(axis));
      index -= position * EXTENT(axis);
    }
    ALWAYS_UNROLL for (int path = 0; path < PATHS; ++path) walked.places[path] +=
        index * STRIDE(path, axis);
  }
  return walked;
}

// All the loads come before any store, so that they wait together.
void main() {
  uint first = group_index() * (THREADS * PER_THREAD) + gl_LocalInvocationIndex;
  uint count = WORD(0);
  if (first >= count) return;
  uint places[PER_THREAD];
  Vector results[PER_THREAD];
  UNROLL for (uint i = 0u; i < PER_THREAD; ++i) {
    Walked walked = walk_to(min(first + i * THREADS, count - 1u));
    places[i] = walked.places[PATHS - 1];
    results[i] = computed(walked);
  }
  UNROLL for (uint i = 0u; i < PER_THREAD; ++i) {
    if (first + i * THREADS < count) store(places[i], results[i]);
  }
}
