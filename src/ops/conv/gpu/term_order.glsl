// The order in which the implicit GEMM takes a sum's terms, DEPTH at a step. Where it can, it takes
// all taps of DEPTH channels before the next channels, so that the taps find the input in cache.

const uint CHANNEL_BLOCK = CHANNELS % DEPTH == 0 ? DEPTH : CHANNELS;
const uint FILTER_TILES = (FILTERS + TILE_FILTERS - 1u) / TILE_FILTERS;
const uint ALL_STEPS = (TERMS + DEPTH - 1u) / DEPTH;

uint channel_of(uint term) {
  return term / (CHANNEL_BLOCK * TAPS) * CHANNEL_BLOCK + term % CHANNEL_BLOCK;
}

uint tap_of(uint term) {
  return term / CHANNEL_BLOCK % TAPS;
}
