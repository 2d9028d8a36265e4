// A batch of products in the main loop that convolutions use, with loaders that follow strides.

#include "operands.glsl"

#include "../../gemm/gpu/epilogue.glsl"

CONSTANTS(tiled_matmul){OUTPUT_QUADS, BLOCK_STEPS};

#include "tiles.glsl"

#define FetchedA vec4
#define FetchedB vec4
#define unpack_a(quad) quad
#define unpack_b(quad) quad

vec4 load_a(Row row, uint step_index, uint term) {
  vec4 quad = vec4(0.0);
  uint first = step_index * DEPTH + term;
  ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
    if (IS_MULTIPLE(K, DEPTH) || first + i < K) quad[i] = a_at(row, first + i);
  }
  return quad;
}

vec4 load_b(Tile tile, uint step_index, uint place) {
  vec4 quad = vec4(0.0);
  uint term = step_index * DEPTH + place / (TILE_N / 4);
  uint first = tile.first_column + place % (TILE_N / 4) * 4u;
  if (IS_MULTIPLE(K, DEPTH) || term < K) {
    ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
      uint column = IS_MULTIPLE(N, TILE_N) ? first + i : min(first + i, N - 1u);
      quad[i] = b_at(column_start(tile.matrices, column), term);
    }
  }
  return quad;
}

bool is_output(Tile tile, uint row, uint column) {
  return (IS_MULTIPLE(M, TILE_M) || tile.first_row + row < M) &&
         (IS_MULTIPLE(N, TILE_N) || tile.first_column + column < N);
}

#include "../../gemm/gpu/main_loop.glsl"
