// How a convolution on matrix units reads its input and its packed weights.

#include "matrix_weights.glsl"

// So many of a pixel's channels come in one load, or in two if they are eight of float32.
#if INPUT_NHWC && CHANNELS % 8 == 0
#define INPUT_VECTOR 8
READS(0, uvec4, inputs);
#elif INPUT_NHWC && CHANNELS % 4 == 0 && HALF
#define INPUT_VECTOR 4
READS(0, uvec2, inputs);
#elif INPUT_NHWC && CHANNELS % 4 == 0
#define INPUT_VECTOR 4
READS(0, uvec4, inputs);
#elif INPUT_NHWC && CHANNELS % 2 == 0 && HALF
#define INPUT_VECTOR 2
READS(0, uint, inputs);
#else
#define INPUT_VECTOR 1
READS(0, uint, inputs);
#endif
READS(1, uvec4, weights);

// An octet is fetched in runs of so many channels, each within one pixel.
const uint RUN = CHANNELS % 8 == 0 ? 8u : INPUT_VECTOR;

// Fills the octet from its element `first` on.
void load_run(inout Octet octet, uint first, uint offset) {
#if INPUT_VECTOR == 1
  UNROLL for (uint i = 0u; i < RUN; ++i) {
    uint at = offset + i * INPUT_CHANNEL_STRIDE;
    set_element(octet, HALF != 0, first + i, HALF != 0 ? HALF_BITS(inputs, at) : inputs.at[at]);
  }
#elif !HALF
  octet.quads[first / 4u] = inputs.at[offset / 4u];
  if (RUN == 8u) octet.quads[1] = inputs.at[offset / 4u + 1u];
#elif INPUT_VECTOR == 8
  octet.quads[0] = inputs.at[offset / 8u];
#elif INPUT_VECTOR == 2
  octet.quads[0][first / 2u] = inputs.at[offset / 2u];
#else
  uvec2 words = inputs.at[offset / 4u];
  octet.quads[0][first / 2u] = words.x;
  octet.quads[0][first / 2u + 1u] = words.y;
#endif
}

// A thread's share of a dealt matrix, which it fetches ahead of its use.
struct Hand {
  uvec4 octets[THREAD_OCTETS];
};

// The first octet of one part of a matrix, which is counted in its column from the first term.
uint weights_at(uint group, uint column, uint layer, uint part) {
  return ((group * COLUMNS + column) * COLUMN_LAYERS + layer) * (PARTS * MATRIX_OCTETS) +
         part * MATRIX_OCTETS;
}

// These two take the matrix's first octet in the packed weights.
void fetch_hand(inout Hand hand, uint first) {
  if (!is_dealt()) return;
  UNROLL for (uint i = 0u; i < THREAD_OCTETS; ++i) hand.octets[i] =
      weights.at[first + dealt_octet(i)];
}

// NVIDIA's compiler takes nine instructions for each word of int8. Its own loads of such a matrix
// from device memory are slower still, since they fetch single bytes.
RightMatrix(Part) weight_matrix(Hand hand, uint first) {
  RightMatrix(Part) matrix;
  if (is_dealt()) {
    ALWAYS_UNROLL for (uint i = 0u; i < THREAD_OCTETS * 4u; ++i) {
      PartWord parts = parts_in(hand.octets[i / 4u][i % 4u]);
      ALWAYS_UNROLL for (uint j = 0u; j < WORD_PARTS; ++j) matrix[WORD_PARTS * i + j] = parts[j];
    }
  } else {
    coopMatLoad(matrix, weights.at, first, MATRIX_DEPTH / 8, COLUMN_MAJOR);
  }
  return matrix;
}
