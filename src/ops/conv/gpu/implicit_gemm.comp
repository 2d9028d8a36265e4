// The convolution as a matrix product, [pixels x terms] times [terms x filters], whose left matrix
// is gathered from the input as it is needed. Either layout supplies it with coalesced loads.

#define INPUT_QUADS (INPUT_NHWC && CHANNELS % 4 == 0)
#define OUTPUT_QUADS (OUTPUT_NHWC && FILTERS % 4 == 0)

#include "problem.glsl"

#include "tiles.glsl"

#if INPUT_QUADS
READS(0, Quad, inputs);
#else
READS(0, uint, inputs);
#endif
READS(1, vec4, weights);

#define A_ALONG_K INPUT_NHWC
#define B_ALONG_K 0
#define Row Window
#define row_in window_in

vec4 load_a(Window window, uint step_index, uint term) {
  vec4 quad = vec4(0.0);
  uint offset;
#if INPUT_QUADS
  if (locate_term(window, step_index, term, offset)) quad = unpack_quad(inputs.at[offset / 4u]);
#elif CHANNELS % 4 == 0
  if (locate_term(window, step_index, term, offset)) {  // The four terms are channels of one tap.
    ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
      quad[i] = LOAD(inputs, HALF, offset + i * INPUT_CHANNEL_STRIDE);
    }
  }
#else
  ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
    if (locate_term(window, step_index, term + i, offset)) quad[i] = LOAD(inputs, HALF, offset);
  }
#endif
  return quad;
}

vec4 load_b(Tile tile, uint step_index, uint place) {
  const uint QUADS = PANEL_N / 4;
  uint first_panel = tile.group * PANELS + tile.first_filter / PANEL_N;
  uint first = (first_panel * PANEL_TERMS + step_index * DEPTH) * QUADS;
  if (PANEL_N == TILE_N) return weights.at[first + place];
  uint quad = tile.first_filter % PANEL_N / 4u + place % (TILE_N / 4);
  return weights
      .at[first + (quad / QUADS * PANEL_TERMS + place / (TILE_N / 4)) * QUADS + quad % QUADS];
}

#include "../../gemm/gpu/main_loop.glsl"
