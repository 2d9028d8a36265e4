// What the tiled kernels share: which tile a workgroup takes, and where its sums go.

struct Tile {
  Matrices matrices;
  uint first_row;
  uint first_column;
  uint first_step;
  uint last_step;
};

// Columns vary fastest, so that workgroups that run together share their rows in the cache.
Tile own_tile() {
  SIZED uint ACROSS = (N + TILE_N - 1u) / TILE_N;
  SIZED uint DOWN = (M + TILE_M - 1u) / TILE_M;
  uint rest = group_index() / ACROSS;
  uint product = rest / DOWN;
  return Tile(matrices_of(product), (rest - product * DOWN) * TILE_M,
              (group_index() - rest * ACROSS) * TILE_N, 0u, (K - 1u) / DEPTH);
}

// Rows and columns past the end repeat the last, and are not stored.
#define Row uint
Row row_in(Tile tile, uint row) {
  return row_start(tile.matrices, min(tile.first_row + row, M - 1u));
}

void emit_at(Tile tile, uint row, uint column, Sum sum) {
  column += tile.first_column;
  finish(output_index(tile.matrices, tile.first_row + row, column), column, scaled(sum));
}
