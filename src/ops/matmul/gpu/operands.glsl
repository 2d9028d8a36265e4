// A product's operands, which its kernels read in place.

#include "../../gemm/gpu/declarations.glsl"
#include "../../gemm/gpu/elements.glsl"

CONSTANTS(operands){
    THREADS,     HALF, B_HALF,
    A_ALONG_K,    // A's terms are neighbours in memory, and not its rows.
    B_ALONG_K,    // B's terms are, and not its columns.
    INTERLEAVED,  // The output's rows come before its second batch axis.
    SCALE_BITS,   // Of a float.
};
SIZE(M);
SIZE(N);
SIZE(K);
SIZE(INNER);  // The second batch axis.
SIZE(A_OUTER_STRIDE);
SIZE(A_INNER_STRIDE);
SIZE(A_LEADING);
SIZE(B_OUTER_STRIDE);
SIZE(B_INNER_STRIDE);
SIZE(B_LEADING);

READS(0, uint, a);
READS(1, uint, b);

// Where one product's matrices begin.
struct Matrices {
  uint a;
  uint b;
  uint result;
};

Matrices matrices_of(uint product) {
  uint outer = product / INNER;
  uint inner = product - outer * INNER;
  return Matrices(outer * A_OUTER_STRIDE + inner * A_INNER_STRIDE,
                  outer * B_OUTER_STRIDE + inner * B_INNER_STRIDE,
                  (INTERLEAVED != 0 ? outer * INNER * M + inner : product * M) * N);
}

uint row_start(Matrices matrices, uint row) {
  return matrices.a + (A_ALONG_K != 0 ? row * A_LEADING : row);
}

uint column_start(Matrices matrices, uint column) {
  return matrices.b + (B_ALONG_K != 0 ? column * B_LEADING : column);
}

float a_at(uint start, uint term) {
  uint index = start + (A_ALONG_K != 0 ? term : term * A_LEADING);
  return LOAD(a, HALF, index);
}

float b_at(uint start, uint term) {
  uint index = start + (B_ALONG_K != 0 ? term : term * B_LEADING);
  return LOAD(b, B_HALF, index);
}

uint output_index(Matrices matrices, uint row, uint column) {
  return matrices.result + row * (INTERLEAVED != 0 ? INNER * N : N) + column;
}

Sum scaled(Sum sum) {
  precise Sum product = sum * intBitsToFloat(SCALE_BITS);  // So that no kernel fuses the bias in.
  return product;
}
