// What the two tiled kernels share: which tile a workgroup takes, and where its sums go. With
// SPLITS > 1, several workgroups share each sum, and sum_splits.comp finishes it.

#include "term_order.glsl"

#if SPLITS == 1
#include "epilogue.glsl"
#define emit(split, index, filter_index, sum) finish(index, filter_index, sum)
#elif OUTPUT_QUADS
writeonly BUFFER(5) Partials {
  vec4 partials[];
};
#define emit(split, index, filter_index, sum) partials[((split) * OUTPUTS + (index)) / 4u] = sum
#else
writeonly BUFFER(5) Partials {
  float partials[];
};
#define emit(split, index, filter_index, sum) partials[(split) * OUTPUTS + (index)] = sum
#endif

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

// Pixels past the end repeat the last one, and are not stored.
Window window_in(Tile tile, uint pixel) {
  return window_of(min(tile.first_pixel + pixel, PIXELS - 1u), tile.group);
}

bool locate_term(Window window, uint term, out uint offset) {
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

// Takes a place in the tile, which may be past the problem's edge.
#if OUTPUT_QUADS
void emit_at(Tile tile, uint pixel, uint filter_index, vec4 sum) {
#else
void emit_at(Tile tile, uint pixel, uint filter_index, float sum) {
#endif
  pixel += tile.first_pixel;
  filter_index += tile.first_filter;
  if (PIXELS % TILE_PIXELS != 0u && pixel >= PIXELS) return;
  if (FILTERS % TILE_FILTERS != 0 && filter_index >= FILTERS) return;
  filter_index += tile.group * FILTERS;
  emit(tile.split, output_index(pixel, filter_index), filter_index, sum);
}
