// What the two tiled kernels share: which tile a workgroup takes, and where its sums go.

#include "../../gemm/gpu/split_k.glsl"
#include "panels.glsl"

CONSTANTS(tiles){TILE_M, TILE_N, DEPTH};

const uint FILTER_TILES = (FILTERS + TILE_N - 1u) / TILE_N;
const uint ALL_STEPS = (TERMS + DEPTH - 1u) / DEPTH;
SIZED uint PIXEL_TILES = (PIXELS + TILE_M - 1u) / TILE_M;

// Only split-K makes these depend on the size.
#if SPLIT_K
SIZE(SPLIT_STEPS);
SIZE(BLOCK_STEPS);
#else
CONSTANTS(unsplit){BLOCK_STEPS};
const uint SPLIT_STEPS = ALL_STEPS;
#endif

struct Tile {
  uint group;
  uint first_pixel;
  uint first_filter;  // Within the group.
  uint split;
  uint first_step;
  uint last_step;
};

// Filter tiles vary fastest, so that workgroups that run together share their input in the cache.
Tile own_tile() {
  uint filter_tile = group_index() % FILTER_TILES;
  uint rest = group_index() / FILTER_TILES;
  uint share = GROUPS == 1 && SPLIT_K == 0 ? 0u : rest / PIXEL_TILES;
  uint pixel_tile = rest - share * PIXEL_TILES;
  uint group = GROUPS == 1 ? 0u : share / SPLITS;
  uint split = SPLIT_K == 0 ? 0u : share - group * SPLITS;
  return Tile(group, pixel_tile * TILE_M, filter_tile * TILE_N, split, split * SPLIT_STEPS,
              min((split + 1u) * SPLIT_STEPS, ALL_STEPS) - 1u);
}

// Pixels past the end repeat the last one, and are not stored.
Window window_in(Tile tile, uint pixel) {
  return window_of(min(tile.first_pixel + pixel, PIXELS - 1u), tile.group);
}

// For one of a step's terms. Where a step is one tap, all threads share most of the arithmetic.
bool locate_term(Window window, uint step_index, uint within, out uint offset) {
#if CHANNEL_BLOCK % DEPTH == 0
  const uint TAP_STEPS = CHANNEL_BLOCK / DEPTH;
  uint first = step_index / (TAPS * TAP_STEPS) * CHANNEL_BLOCK + step_index % TAP_STEPS * DEPTH;
  return locate(window, first + within, step_index / TAP_STEPS % TAPS, offset);
#else
  uint term = step_index * DEPTH + within;
  return locate(window, channel_of(term), tap_of(term), offset) &&
         (TERMS % DEPTH == 0u || term < TERMS);
#endif
}

// These take a place in the tile.
bool is_output(Tile tile, uint pixel, uint filter_index) {
  return (IS_MULTIPLE(PIXELS, TILE_M) || tile.first_pixel + pixel < PIXELS) &&
         (FILTERS % TILE_N == 0 || tile.first_filter + filter_index < FILTERS);
}

// A unit's index in the output, and its filter over all groups.
uvec2 output_of(Tile tile, uvec2 place) {
  uint filter_index = tile.group * FILTERS + tile.first_filter + place.y;
  return uvec2(output_index(tile.first_pixel + place.x, filter_index), filter_index);
}

void emit_at(Tile tile, uint pixel, uint filter_index, Sum sum) {
  uvec2 unit = output_of(tile, uvec2(pixel, filter_index));
  emit(tile.split, unit.x, unit.y, sum);
}
