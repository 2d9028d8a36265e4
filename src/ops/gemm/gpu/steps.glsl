// How a tiled kernel divides its steps into blocks, and each step's loads among its threads.

// A block has at most BLOCK_STEPS steps, and is summed from zero.
uint last_of_block(Tile tile, uint first_step) {
  if (SUMMATION == ONE_BLOCK) return tile.last_step;
  return min(first_step + BLOCK_STEPS - 1u, tile.last_step);
}

// The pieces that a thread fetches at each step, out of `count`.
uint fetch_slot(uint fetch) {
  return fetch * THREADS + gl_LocalInvocationIndex;
}

bool is_in_tile(uint fetch, uint count) {
  return (fetch + 1u) * THREADS <= count || fetch_slot(fetch) < count;
}
