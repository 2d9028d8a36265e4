// What the two tiled kernels share: which tile a workgroup takes, and where its sums go.

#include "split_k.glsl"
#include "term_order.glsl"

const uint PIXEL_TILES = (PIXELS + TILE_PIXELS - 1u) / TILE_PIXELS;
const uint SPLIT_STEPS = (ALL_STEPS + SPLITS - 1u) / SPLITS;

struct Tile {
  uint group;
  uint first_pixel;
  uint first_filter;  // Within the group.
  uint split;
  uint first_step;
  uint last_step;
  uint panel;  // Its place among the packed weights' filter tiles.
};

// Filter tiles vary fastest, so that workgroups that run together share their input in the cache.
Tile own_tile() {
  uint filter_tile = group_index() % FILTER_TILES;
  uint pixel_tile = group_index() / FILTER_TILES % PIXEL_TILES;
  uint split = group_index() / (FILTER_TILES * PIXEL_TILES) % SPLITS;
  uint group = GROUPS == 1 ? 0u : group_index() / (FILTER_TILES * PIXEL_TILES * SPLITS);
  return Tile(group, pixel_tile * TILE_PIXELS, filter_tile * TILE_FILTERS, split,
              split * SPLIT_STEPS, min((split + 1u) * SPLIT_STEPS, ALL_STEPS) - 1u,
              group * FILTER_TILES + filter_tile);
}

// A split's steps fall into BLOCKS blocks of nearly one length, each of which is summed from zero.
uint last_of_block(Tile tile, uint first_step) {
  const uint BLOCK_STEPS = (SPLIT_STEPS + BLOCKS - 1u) / BLOCKS;
  return BLOCKS == 1 ? tile.last_step : min(first_step + BLOCK_STEPS - 1u, tile.last_step);
}

// Pixels past the end repeat the last one, and are not stored.
Window window_in(Tile tile, uint pixel) {
  return window_of(min(tile.first_pixel + pixel, PIXELS - 1u), tile.group);
}

// For one of a step's terms. Where a step is one tap, all threads share most of the arithmetic.
bool locate_term(Window window, uint step_index, uint within, out uint offset) {
  if (CHANNEL_BLOCK == DEPTH) {
    return locate(window, step_index / TAPS * DEPTH + within, step_index % TAPS, offset);
  }
  uint term = step_index * DEPTH + within;
  return locate(window, channel_of(term), tap_of(term), offset) &&
         (TERMS % DEPTH == 0u || term < TERMS);
}

// The pieces that a thread fetches at each step, out of `count`.
uint fetch_slot(uint fetch) {
  return fetch * THREADS + gl_LocalInvocationIndex;
}

bool is_in_tile(uint fetch, uint count) {
  return (fetch + 1u) * THREADS <= count || fetch_slot(fetch) < count;
}

// These take a place in the tile.
bool is_output(Tile tile, uint pixel, uint filter_index) {
  return (PIXELS % TILE_PIXELS == 0u || tile.first_pixel + pixel < PIXELS) &&
         (FILTERS % TILE_FILTERS == 0 || tile.first_filter + filter_index < FILTERS);
}

void emit_at(Tile tile, uint pixel, uint filter_index, Sum sum) {
  filter_index += tile.group * FILTERS + tile.first_filter;
  emit(tile.split, output_index(tile.first_pixel + pixel, filter_index), filter_index, sum);
}
