// How a convolution on matrix units reads its input and its packed weights.

#include "matrix_weights.glsl"

#if INPUT_NHWC && CHANNELS % 8 == 0
#define INPUT_OCTETS 1
READS(0, uvec4, inputs);
#else
#define INPUT_OCTETS 0
READS(0, uint, inputs);
#endif
READS(1, uvec4, weights);

#if !INPUT_OCTETS
void load_term(inout Octet octet, uint i, uint offset) {
  set_element(octet, HALF != 0, i, HALF != 0 ? HALF_BITS(inputs, offset) : inputs.at[offset]);
}
#endif

// Eight channels of one pixel.
void load_channels(inout Octet octet, uint offset) {
#if INPUT_OCTETS
  octet.quads[0] = inputs.at[offset / (HALF != 0 ? 8u : 4u)];
  if (HALF == 0) octet.quads[PARTS - 1] = inputs.at[offset / 4u + 1u];
#else
  UNROLL for (uint i = 0u; i < 8u; ++i) load_term(octet, i, offset + i * INPUT_CHANNEL_STRIDE);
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

RightMatrix(Part) weight_matrix(Hand hand, uint first) {
  RightMatrix(Part) matrix;
  if (is_dealt()) {
    ALWAYS_UNROLL for (uint i = 0u; i < THREAD_OCTETS * 4u; ++i) {
      PartPair pair = pair_of(hand.octets[i / 4u][i % 4u]);
      matrix[2u * i] = pair.x;
      matrix[2u * i + 1u] = pair.y;
    }
  } else {
    coopMatLoad(matrix, weights.at, first, MATRIX_DEPTH / 8, COLUMN_MAJOR);
  }
  return matrix;
}
