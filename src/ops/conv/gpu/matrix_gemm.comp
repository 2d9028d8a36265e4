// The implicit GEMM on matrix units: the loaders for matrix_loop.glsl. The weights need no shared
// memory, and go straight to registers.

#if FIXED_TERMS && (STAGES != 1 || SPLIT_K || TILE_M % THREADS != 0)
#error "fixed terms need one stage, one split, and whole pixels for each thread"
#endif

#define OUTPUT_QUADS OUTPUT_HAS_QUADS
#define OUTPUT_ALONG_N OUTPUT_NHWC
#define A_ALONG_K INPUT_NHWC
#define A_OCTETS (INPUT_VECTOR > 1)
#define FIXED_STEPS ((CHANNELS * KERNEL_HEIGHT * KERNEL_WIDTH + DEPTH - 1) / DEPTH)
#include "problem.glsl"

#include "../../gemm/gpu/matrix_grid.glsl"
#include "../../gemm/gpu/matrix_octets.glsl"
#include "tiles.glsl"

#include "matrix_operands.glsl"

#define Row Window
#define row_in window_in

Octet load_a(Window window, uint step_index, uint term) {
  Octet octet = empty_octet();
  uint offset;
  UNROLL for (uint i = 0u; i < 8u; i += RUN) {
    if (locate_term(window, step_index, term + i, offset)) load_run(octet, i, offset);
  }
  return octet;
}

uvec2 nearest_output(Tile tile, uvec2 place) {
  if (!IS_MULTIPLE(PIXELS, TILE_M))
    place.x = min(place.x, PIXELS - tile.first_pixel - (OUTPUT_NHWC != 0 ? 1u : UNIT));
  if (FILTERS % TILE_N != 0)
    place.y = min(place.y, FILTERS - tile.first_filter - (OUTPUT_NHWC != 0 ? UNIT : 1u));
  return place;
}

float touch_at(Tile tile, uvec2 place) {
#if SPLIT_K && !FINISHES_SPLITS
  return 0.0;
#else
  uvec2 unit = output_of(tile, place);
  return touch(unit.x, unit.y);
#endif
}

const uint B_STAGE = 0u;

#include "../../gemm/gpu/matrix_loop.glsl"

const uint LAYER_WEIGHTS = N_MATRICES * PARTS;

const uint HELD_LAYERS = B_STAGES == 0 ? 1u : LAYERS;

Hand fetched_b[HELD_LAYERS * LAYER_WEIGHTS];
#if B_STAGES < 2
#define step_b fetched_b
void take_b(uint step_index) {}
#else
Hand step_b[LAYERS * LAYER_WEIGHTS];

// NVIDIA's compiler would put a plain copy after the next loads, and wait there for them.
void take_b(uint step_index) {
  UNROLL for (uint i = 0u; i < LAYERS * LAYER_WEIGHTS * THREAD_OCTETS; ++i) {
    step_b[i / THREAD_OCTETS].octets[i % THREAD_OCTETS] =
        fetched_b[i / THREAD_OCTETS].octets[i % THREAD_OCTETS] ^ OPAQUE_ZERO;
  }
}
#endif

// The subgroup's first matrix of a step, and then the distance from it, which is a constant.
uint matrix_at(Tile tile, uint step_index, uint layer, uint matrix) {
  return weights_at(tile.group, (tile.first_filter + own_corner().y) / MATRIX_COLUMNS,
                    step_index * (LAYERS * SLICES) + own_slice(), 0u) +
         weights_at(0u, matrix / PARTS, layer * SLICES, matrix % PARTS);
}

void fetch_b(Tile tile, uint step_index, uint layer) {
  UNROLL for (uint i = 0u; i < LAYER_WEIGHTS; ++i) {
    fetch_hand(fetched_b[layer % HELD_LAYERS * LAYER_WEIGHTS + i],
               matrix_at(tile, step_index, layer, i));
  }
}

RightMatrix(Part) right_matrix(Tile tile, uint step_index, uint layer, uint matrix) {
  return weight_matrix(step_b[layer % HELD_LAYERS * LAYER_WEIGHTS + matrix],
                       matrix_at(tile, step_index, layer, matrix));
}

#if FINISHES_SPLITS
#include "matrix_splits.glsl"
#endif
