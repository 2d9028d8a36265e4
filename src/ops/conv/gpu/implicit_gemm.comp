// The convolution as a matrix product, [pixels x terms] times [terms x filters], whose left matrix
// is gathered from the input as it is needed.
//
// A workgroup computes TILE_PIXELS x TILE_FILTERS outputs, and each thread keeps THREAD_PIXELS x
// THREAD_FILTERS of them in registers. The sum advances DEPTH terms at a step, through shared
// memory that is double-buffered: while one step is multiplied, the next is on its way from device
// memory, and one barrier per step is enough.
//
// Shared memory is only ever accessed four floats at a time. An input quad is four terms of one
// pixel, which either layout supplies with coalesced loads; a weight quad is four filters of one
// term.

#define INPUT_QUADS (INPUT_NHWC && CHANNELS % 4 == 0)
#define OUTPUT_QUADS (OUTPUT_NHWC && FILTERS % 4 == 0)

#include "problem.glsl"

#include "tiles.glsl"

layout(local_size_x = THREADS) in;

#if INPUT_QUADS
READS(0, Quad, inputs);
#else
READS(0, uint, inputs);
#endif
READS(1, vec4, weights);

const uint PIXEL_THREADS = TILE_PIXELS / THREAD_PIXELS;
const uint FILTER_THREADS = TILE_FILTERS / THREAD_FILTERS;
const uint THREAD_QUADS = THREAD_FILTERS / 4;
const uint DEPTH_QUADS = DEPTH / 4;

// Quads per step, and how many of them each thread fetches.
const uint INPUT_TILE = TILE_PIXELS * DEPTH_QUADS;
const uint WEIGHT_TILE = DEPTH * TILE_FILTERS / 4;
const uint INPUT_FETCHES = (INPUT_TILE + THREADS - 1u) / THREADS;
const uint WEIGHT_FETCHES = (WEIGHT_TILE + THREADS - 1u) / THREADS;

shared vec4 input_tiles[2u * INPUT_TILE];    // [stage][term quad][pixel]
shared vec4 weight_tiles[2u * WEIGHT_TILE];  // [stage][term][filter quad]

Window windows[INPUT_FETCHES];
vec4 fetched_inputs[INPUT_FETCHES];
vec4 fetched_weights[WEIGHT_FETCHES];
vec4 sums[THREAD_PIXELS * THREAD_QUADS];

// Neighbouring threads take what is adjacent in device memory.
uint fetched_pixel(uint fetch) {
  return INPUT_NHWC != 0 ? fetch_slot(fetch) / DEPTH_QUADS : fetch_slot(fetch) % TILE_PIXELS;
}
uint fetched_quad(uint fetch) {
  return INPUT_NHWC != 0 ? fetch_slot(fetch) % DEPTH_QUADS : fetch_slot(fetch) / TILE_PIXELS;
}

vec4 gather_quad(Window window, uint step_index, uint term) {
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

void fetch_step(Tile tile, uint step_index) {
  ALWAYS_UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) {
    if (!is_in_tile(i, INPUT_TILE)) continue;
    fetched_inputs[i] = gather_quad(windows[i], step_index, fetched_quad(i) * 4u);
  }
  ALWAYS_UNROLL for (uint i = 0u; i < WEIGHT_FETCHES; ++i) {
    if (!is_in_tile(i, WEIGHT_TILE)) continue;
    fetched_weights[i] =
        weights.at[(tile.panel * ALL_STEPS + step_index) * WEIGHT_TILE + fetch_slot(i)];
  }
}

void share_fetched(uint stage) {
  ALWAYS_UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) {
    if (!is_in_tile(i, INPUT_TILE)) continue;
    input_tiles[stage * INPUT_TILE + fetched_quad(i) * TILE_PIXELS + fetched_pixel(i)] =
        fetched_inputs[i];
  }
  ALWAYS_UNROLL for (uint i = 0u; i < WEIGHT_FETCHES; ++i) {
    if (!is_in_tile(i, WEIGHT_TILE)) continue;
    weight_tiles[stage * WEIGHT_TILE + fetch_slot(i)] = fetched_weights[i];
  }
  barrier();
}

// A thread's first pixel (x) and filter quad (y); its others follow at a stride of all threads.
// Threads run along the output's contiguous axis, for coalesced stores, but in pairs across it:
// shared memory serves a quad that neighbours share at twice the rate.
uvec2 place_in_tile() {
  const uint ALONG = OUTPUT_NHWC != 0 ? FILTER_THREADS : PIXEL_THREADS;
  uint along = gl_LocalInvocationIndex / 2u % ALONG;
  uint across = gl_LocalInvocationIndex / (2u * ALONG) * 2u + gl_LocalInvocationIndex % 2u;
  return OUTPUT_NHWC != 0 ? uvec2(across, along) : uvec2(along, across);
}

void multiply(uint stage, uvec2 place) {
  UNROLL for (uint quad = 0u; quad < DEPTH_QUADS; ++quad) {
    vec4 x[THREAD_PIXELS];
    ALWAYS_UNROLL for (uint p = 0u; p < THREAD_PIXELS; ++p) {
      x[p] = input_tiles[stage * INPUT_TILE + quad * TILE_PIXELS + p * PIXEL_THREADS + place.x];
    }
    ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
      uint row = stage * WEIGHT_TILE + (quad * 4u + i) * (TILE_FILTERS / 4);
      ALWAYS_UNROLL for (uint f = 0u; f < THREAD_QUADS; ++f) {
        vec4 w = weight_tiles[row + f * FILTER_THREADS + place.y];
        ALWAYS_UNROLL for (uint p = 0u; p < THREAD_PIXELS; ++p) {
          sums[p * THREAD_QUADS + f] = fma(vec4(x[p][i]), w, sums[p * THREAD_QUADS + f]);
        }
      }
    }
  }
}

// Takes a copy, so that the sums stay in registers even where these loops are not unrolled.
void emit_sums(Tile tile, uvec2 place, vec4 totals[THREAD_PIXELS * THREAD_QUADS]) {
  UNROLL for (uint p = 0u; p < THREAD_PIXELS; ++p) {
    UNROLL for (uint f = 0u; f < THREAD_QUADS; ++f) {
      uint pixel = p * PIXEL_THREADS + place.x;
      uint first_filter = (f * FILTER_THREADS + place.y) * 4u;
      vec4 quad = totals[p * THREAD_QUADS + f];
#if OUTPUT_QUADS
      if (is_output(tile, pixel, first_filter)) emit_at(tile, pixel, first_filter, quad);
#else
      UNROLL for (uint i = 0u; i < 4u; ++i) {
        if (is_output(tile, pixel, first_filter + i))
          emit_at(tile, pixel, first_filter + i, quad[i]);
      }
#endif
    }
  }
}

void main() {
  Tile tile = own_tile();
  uvec2 place = place_in_tile();
  ALWAYS_UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) windows[i] =
      window_in(tile, fetched_pixel(i));
  ALWAYS_UNROLL for (uint i = 0u; i < THREAD_PIXELS * THREAD_QUADS; ++i) sums[i] = vec4(0.0);

  fetch_step(tile, tile.first_step);
  KEEP_ROLLED for (uint step_index = tile.first_step; step_index <= tile.last_step; ++step_index) {
    share_fetched(step_index % 2u);
    if (step_index < tile.last_step) fetch_step(tile, step_index + 1u);
    multiply(step_index % 2u, place);
  }
  emit_sums(tile, place, sums);
}
