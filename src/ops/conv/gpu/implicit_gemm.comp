// The convolution as a matrix product, [pixels x terms] times [terms x filters], whose left matrix
// is gathered from the input as it is needed. Either layout supplies it with coalesced loads.

#define INPUT_QUADS (INPUT_NHWC && CHANNELS % 4 == 0)
#define OUTPUT_QUADS (OUTPUT_NHWC && FILTERS % 4 == 0)

#include "problem.glsl"

#include "tiles.glsl"

#ifdef INTEGERS
#if INPUT_QUADS
READS(0, uvec4, inputs);
#else
READS(0, uint, inputs);
#endif
#define FetchedA uvec4
#define NOTHING_FETCHED uvec4(PADDING)
#define fetch_element(quad, i, offset) quad[i] = inputs.at[offset]
#define unpack_a(quad) ((quad) ^ FLIP)
#elif INPUT_QUADS
READS(0, Quad, inputs);
#define FetchedA Quad
#define NOTHING_FETCHED Quad(0)
#define unpack_a unpack_quad
#elif !HALF || !POINTWISE
// For other windows, putting off the unpacking of single elements measures slower.
READS(0, uint, inputs);
#define FetchedA vec4
#define NOTHING_FETCHED vec4(0.0)
#define fetch_element(quad, i, offset) quad[i] = LOAD(inputs, HALF, offset)
#define unpack_a(quad) quad
#else
READS(0, uint, inputs);

// The words that hold four elements.
struct FetchedA {
  uvec4 words;
  uint shifts;  // In each byte, how far up its word that element lies.
};
#define NOTHING_FETCHED FetchedA(uvec4(0u), 0u)

void fetch_element(inout FetchedA quad, uint i, uint offset) {
  quad.words[i] = inputs.at[offset / 2u];
  quad.shifts |= (offset % 2u) << (i * 8u + 4u);
}

vec4 unpack_a(FetchedA quad) {
  uvec4 bits = quad.words >> (uvec4(quad.shifts) >> uvec4(0, 8, 16, 24) & 16u);
  return vec4(unpackHalf2x16(bits.x).x, unpackHalf2x16(bits.y).x, unpackHalf2x16(bits.z).x,
              unpackHalf2x16(bits.w).x);
}
#endif

#if WEIGHTS_HALF
READS(1, uvec2, weights);
#define FetchedB uvec2
vec4 unpack_b(uvec2 quad) {
  return vec4(unpackHalf2x16(quad.x), unpackHalf2x16(quad.y));
}
#else
READS(1, Numbers, weights);
#define FetchedB Numbers
#define unpack_b(quad) quad
#endif

#define A_ALONG_K INPUT_NHWC
#define B_ALONG_K 0
#define Row Window
#define row_in window_in

FetchedA load_a(Window window, uint step_index, uint term) {
  uint offset;
  FetchedA quad = NOTHING_FETCHED;
#if INPUT_QUADS
  if (locate_term(window, step_index, term, offset)) quad = inputs.at[offset / 4u];
#elif CHANNELS % 4 == 0
  if (locate_term(window, step_index, term, offset)) {  // The four terms are channels of one tap.
    ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
      fetch_element(quad, i, offset + i * INPUT_CHANNEL_STRIDE);
    }
  }
#else
  ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
    if (locate_term(window, step_index, term + i, offset)) fetch_element(quad, i, offset);
  }
#endif
  return quad;
}

FetchedB load_b(Tile tile, uint step_index, uint place) {
  const uint QUADS = PANEL_N / 4;
  uint first_panel = tile.group * PANELS + tile.first_filter / PANEL_N;
  uint first = (first_panel * PANEL_TERMS + step_index * DEPTH) * QUADS;
  if (PANEL_N == TILE_N) return weights.at[first + place];
  uint quad = tile.first_filter % PANEL_N / 4u + place % (TILE_N / 4);
  return weights
      .at[first + (quad / QUADS * PANEL_TERMS + place / (TILE_N / 4)) * QUADS + quad % QUADS];
}

#include "../../gemm/gpu/main_loop.glsl"
