// A direct convolution on matrix units, for windows that move one pixel at a time.
//
// A tile is a patch of the image, one matrix wide. At each step, DEPTH channels of the patch and of
// its halo pass through shared memory, once for all the taps. A matrix is a row of the patch at one
// column of the window. Loaded once, it serves every row of the window, each for another row of the
// output. The weights go straight to registers, one column of the window ahead.

#define OUTPUT_QUADS (OUTPUT_HAS_QUADS && OUTPUT_NHWC)
#define OUTPUT_ALONG_N OUTPUT_NHWC
#include "problem.glsl"

#include "../../gemm/gpu/epilogue.glsl"
#include "../../gemm/gpu/matrix_grid.glsl"
#include "../../gemm/gpu/matrix_octets.glsl"
#include "panels.glsl"

#include "matrix_operands.glsl"

CONSTANTS(matrix_window){DEPTH, SUMMATION, BLOCK_STEPS};

#if !PADS_CHANNELS || PADDED_CHANNELS % DEPTH != 0 || \
    SUBGROUP_M / MATRIX_ROWS + (KERNEL_HEIGHT - 1) * DILATION_Y > 16
#error "it needs padded channels, whole steps, and at most 16 rows for each subgroup"
#endif

layout(local_size_x = THREADS) in;

const uint TILE_HEIGHT = TILE_M / MATRIX_ROWS;
const uint HALO_ROWS = (KERNEL_HEIGHT - 1) * DILATION_Y;
const uint HALO_COLUMNS = (KERNEL_WIDTH - 1) * DILATION_X;
const uint PATCH_WIDTH = MATRIX_ROWS + HALO_COLUMNS;
const uint PATCH_PIXELS = (TILE_HEIGHT + HALO_ROWS) * PATCH_WIDTH;

struct Tile {
  uint image;
  uint y;
  uint x;
  uint group;
  uint first_filter;  // Within the group.
  uint last_step;
};

// Filter tiles vary fastest, so that workgroups that run together share their input in the cache.
Tile own_tile() {
  const uint FILTER_TILES = (FILTERS + TILE_N - 1u) / TILE_N;
  SIZED uint ACROSS = (OUTPUT_WIDTH + MATRIX_ROWS - 1u) / MATRIX_ROWS;
  SIZED uint DOWN = (OUTPUT_HEIGHT + TILE_HEIGHT - 1u) / TILE_HEIGHT;
  uint share = group_index() / FILTER_TILES;
  uint place = share / GROUPS;
  uint band = place / ACROSS;
  uint image = band / DOWN;
  return Tile(image, (band - image * DOWN) * TILE_HEIGHT, (place - band * ACROSS) * MATRIX_ROWS,
              share % GROUPS, group_index() % FILTER_TILES * TILE_N, PADDED_CHANNELS / DEPTH - 1u);
}

uvec2 nearest_output(Tile tile, uvec2 place) {
  uint y = place.x / MATRIX_ROWS;
  uint x = place.x % MATRIX_ROWS;
  if (!IS_MULTIPLE(OUTPUT_HEIGHT, TILE_HEIGHT)) y = min(y, OUTPUT_HEIGHT - tile.y - 1u);
  if (!IS_MULTIPLE(OUTPUT_WIDTH, MATRIX_ROWS)) x = min(x, OUTPUT_WIDTH - tile.x - 1u);
  if (FILTERS % TILE_N != 0) place.y = min(place.y, FILTERS - tile.first_filter - UNIT);
  return uvec2(y * MATRIX_ROWS + x, place.y);
}

// A unit's index in the output, and its filter over all groups.
uvec2 output_of(Tile tile, uvec2 place) {
  uint pixel = (tile.y + place.x / MATRIX_ROWS) * OUTPUT_WIDTH + tile.x + place.x % MATRIX_ROWS;
  uint filter_index = tile.group * FILTERS + tile.first_filter + place.y;
  return uvec2(output_at(tile.image, pixel, filter_index), filter_index);
}

void emit_at(Tile tile, uint pixel, uint filter_index, Sum sum) {
  uvec2 unit = output_of(tile, uvec2(pixel, filter_index));
  finish(unit.x, unit.y, sum);
}

float touch_at(Tile tile, uvec2 place) {
  uvec2 unit = output_of(tile, place);
  return touch(unit.x, unit.y);
}

// Shared memory has each pixel's octets, part by part. One more staggers the pixels over the banks.
const uint OCTETS = DEPTH / 8;
const uint PIXEL_OCTETS = PARTS * OCTETS + 1u;
const uint OPERAND_OCTETS = PATCH_PIXELS * PIXEL_OCTETS;

#include "../../gemm/gpu/matrix_sums.glsl"
#include "../../gemm/gpu/summation.glsl"

#include "../../gemm/gpu/steps.glsl"

const uint PATCH_OCTETS = PATCH_PIXELS * OCTETS;
const uint FETCHES = (PATCH_OCTETS + THREADS - 1u) / THREADS;
const uint IN_PADDING = ~0u;

uint offsets[FETCHES];  // In the input, at the first step.
Octet fetched[FETCHES];

// The pixel in the patch, and the octet. Neighbouring threads take what is adjacent in the input.
uvec2 fetched_place(uint fetch) {
  uint slot = fetch_slot(fetch);
  return INPUT_NHWC != 0 ? uvec2(slot / OCTETS, slot % OCTETS)
                         : uvec2(slot % PATCH_PIXELS, slot / PATCH_PIXELS);
}

// What lies past the last window repeats its edge, and reaches no output.
uint offset_of(Tile tile, uint fetch) {
  uvec2 place = fetched_place(fetch);
  uint y = min(tile.y + place.x / PATCH_WIDTH, OUTPUT_HEIGHT + HALO_ROWS - 1u);
  uint x = min(tile.x + place.x % PATCH_WIDTH, OUTPUT_WIDTH + HALO_COLUMNS - 1u);
  uint offset;
  bool is_inside = locate(window_at(tile.image, y, x, tile.group), place.y * 8u, 0u, offset);
  return is_inside && is_in_tile(fetch, PATCH_OCTETS) ? offset : IN_PADDING;
}

bool is_present(uint step_index, uint fetch, uint first) {
  return offsets[fetch] != IN_PADDING &&
         (CHANNELS % DEPTH == 0 ||
          step_index * DEPTH + fetched_place(fetch).y * 8u + first < CHANNELS);
}

void fetch_patch(uint step_index) {
  UNROLL for (uint i = 0u; i < FETCHES; ++i) {
    fetched[i] = empty_octet();
    UNROLL for (uint first = 0u; first < 8u; first += RUN) {
      uint offset = offsets[i] + (step_index * DEPTH + first) * INPUT_CHANNEL_STRIDE;
      if (is_present(step_index, i, first)) load_run(fetched[i], first, offset);
    }
  }
}

void share_patch() {
  UNROLL for (uint i = 0u; i < FETCHES; ++i) {
    if (!is_in_tile(i, PATCH_OCTETS)) continue;
    Octet parts = parts_of(fetched[i], HALF != 0, false);
    uint at = fetched_place(i).x * PIXEL_OCTETS + fetched_place(i).y;
    UNROLL for (uint part = 0u; part < PARTS; ++part) {
      memory[at + part * OCTETS] = parts.quads[part];
    }
  }
}

// A subgroup takes its share of a step in passes: each column of the window, for each of its layers
// of MATRIX_DEPTH channels.
const uint PASSES = DEPTH / MATRIX_DEPTH / SLICES * KERNEL_WIDTH;
const uint TAP_WEIGHTS = N_MATRICES * PARTS;

Hand hands[KERNEL_HEIGHT][TAP_WEIGHTS];

// The first octet of one of a tap's matrices. Filters past the last column repeat it.
uint matrix_at(Tile tile, uint step_index, uint pass, uint row, uint matrix) {
  uint column = (tile.first_filter + own_corner().y) / MATRIX_COLUMNS + matrix / PARTS;
  if (FILTERS % TILE_N != 0) column = min(column, COLUMNS - 1u);
  uint first = (step_index * (DEPTH / MATRIX_DEPTH) + own_slice()) * TAPS;
  uint taps = pass / KERNEL_WIDTH * SLICES * TAPS + row * KERNEL_WIDTH + pass % KERNEL_WIDTH;
  return weights_at(tile.group, column, first, 0u) + weights_at(0u, 0u, taps, matrix % PARTS);
}

void fetch_weights(Tile tile, uint step_index, uint pass) {
  UNROLL for (uint row = 0u; row < KERNEL_HEIGHT; ++row) {
    UNROLL for (uint i = 0u; i < TAP_WEIGHTS; ++i) {
      fetch_hand(hands[row][i], matrix_at(tile, step_index, pass, row, i));
    }
  }
}

// Adds one row of the patch to each row of the output whose window holds it.
void add_row(uint first, uint y, RightMatrix(Part) right[KERNEL_HEIGHT][TAP_WEIGHTS]) {
  LeftMatrix(Part) left[PARTS];
  UNROLL for (uint part = 0u; part < PARTS; ++part) {
    coopMatLoad(left[part], memory, first + y * PATCH_WIDTH * PIXEL_OCTETS + part * OCTETS,
                PIXEL_OCTETS, ROW_MAJOR);
  }
  UNROLL for (uint row = 0u; row < KERNEL_HEIGHT; ++row) {
    uint m = y - row * DILATION_Y;
    if (m < M_MATRICES) add_products(m, left, right[row]);
  }
}

// NVIDIA's compiler leaves a loop over the rows rolled where the operands have two parts, and then
// keeps the sums in memory.
#define ADD_ROW(y) \
  if (y < M_MATRICES + HALO_ROWS) add_row(first, y, right)
#define ADD_FOUR_ROWS(y) \
  ADD_ROW(y);            \
  ADD_ROW(y + 1u);       \
  ADD_ROW(y + 2u);       \
  ADD_ROW(y + 3u)

void take_pass(Tile tile, uint step_index, uint pass) {
  RightMatrix(Part) right[KERNEL_HEIGHT][TAP_WEIGHTS];
  UNROLL for (uint row = 0u; row < KERNEL_HEIGHT; ++row) {
    UNROLL for (uint i = 0u; i < TAP_WEIGHTS; ++i) {
      right[row][i] = weight_matrix(hands[row][i], matrix_at(tile, step_index, pass, row, i));
    }
  }
  uint next_step = pass + 1u < PASSES ? step_index : min(step_index + 1u, tile.last_step);
  fetch_weights(tile, next_step, (pass + 1u) % PASSES);

  uint corner = own_corner().x / MATRIX_ROWS * PATCH_WIDTH + pass % KERNEL_WIDTH * DILATION_X;
  uint first =
      corner * PIXEL_OCTETS + (pass / KERNEL_WIDTH * SLICES + own_slice()) * (MATRIX_DEPTH / 8);
#ifdef SOFTWARE
  for (uint y = 0u; y < M_MATRICES + HALO_ROWS; ++y) add_row(first, y, right);
#else
  ADD_FOUR_ROWS(0u);
  ADD_FOUR_ROWS(4u);
  ADD_FOUR_ROWS(8u);
  ADD_FOUR_ROWS(12u);
#endif
}

void main() {
  Tile tile = own_tile();
  UNROLL for (uint i = 0u; i < FETCHES; ++i) offsets[i] = offset_of(tile, i);
  fetch_patch(0u);
  fetch_weights(tile, 0u, 0u);
  touch_addends(tile);
  clear_sums();
#if SUMMATION != ONE_BLOCK
  SumMatrix totals[SUM_MATRICES] = sums;
#endif

  KEEP_ROLLED for (uint step_index = 0u; step_index <= tile.last_step; ++step_index) {
    barrier();
    share_patch();
    barrier();
    // A branch around these loads would cost more than the last step's needless ones.
    fetch_patch(min(step_index + 1u, tile.last_step));
    UNROLL for (uint pass = 0u; pass < PASSES; ++pass) take_pass(tile, step_index, pass);
#if SUMMATION != ONE_BLOCK
    if ((step_index + 1u) % BLOCK_STEPS == 0u || step_index == tile.last_step) {
      END_BLOCK(totals)
    }
#endif
  }
#if SUMMATION != ONE_BLOCK
  sums = totals;
#endif
  emit_sums(tile);
}
