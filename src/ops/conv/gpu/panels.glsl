// How the implicit GEMM's weights are packed: in panels of PANEL_N filters, whose terms are padded
// with zeros to a multiple of PANEL_DEPTH. Those are the tile's own extents, unless it shares the
// weights of another tile.
//
// Where they can, the terms run through all taps of PANEL_DEPTH channels before the next channels,
// so that the taps find the input in cache.

CONSTANTS(panels){PANEL_N, PANEL_DEPTH};

#if CHANNELS % PANEL_DEPTH == 0
#define CHANNEL_BLOCK PANEL_DEPTH
#else
#define CHANNEL_BLOCK CHANNELS
#endif
const uint PANELS = (FILTERS + PANEL_N - 1u) / PANEL_N;  // In a group.
const uint PANEL_TERMS = (TERMS + PANEL_DEPTH - 1u) / PANEL_DEPTH * PANEL_DEPTH;

uint channel_of(uint term) {
  if (TAPS == 1u) return term;
  return term / (CHANNEL_BLOCK * TAPS) * CHANNEL_BLOCK + term % CHANNEL_BLOCK;
}

uint tap_of(uint term) {
  return term / CHANNEL_BLOCK % TAPS;
}
