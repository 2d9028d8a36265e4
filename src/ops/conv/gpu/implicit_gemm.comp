// The convolution as a matrix product, [pixels x terms] times [terms x filters], whose left matrix
// is gathered from the input as it is needed.
//
// A workgroup computes TILE_PIXELS x TILE_FILTERS outputs, and each thread keeps THREAD_PIXELS x
// THREAD_FILTERS of them in registers. The sum advances DEPTH terms at a step, through shared
// memory that is double-buffered: while one step is multiplied, the next is on its way from device
// memory, and one barrier per step is enough. So that a small tile still has many threads, SLICES
// sets of them may divide each step, and add up their sums at the end.
//
// Shared memory is only ever accessed four floats at a time. An input quad is four terms of one
// pixel, which either layout supplies with coalesced loads; a weight quad is four filters of one
// term.

#define INPUT_QUADS (INPUT_NHWC && CHANNELS % 4 == 0)
#define OUTPUT_QUADS (OUTPUT_NHWC && FILTERS % 4 == 0)

#include "problem.glsl"

#include "summation.glsl"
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
const uint SLICE_THREADS = PIXEL_THREADS * FILTER_THREADS;
const uint THREAD_QUADS = THREAD_FILTERS / 4;
const uint THREAD_SUMS = THREAD_PIXELS * THREAD_QUADS;
const uint DEPTH_QUADS = DEPTH / 4;

// Quads per step, and how many of them each thread fetches.
const uint INPUT_TILE = TILE_PIXELS * DEPTH_QUADS;
const uint WEIGHT_TILE = DEPTH * TILE_FILTERS / 4;
const uint INPUT_FETCHES = (INPUT_TILE + THREADS - 1u) / THREADS;
const uint WEIGHT_FETCHES = (WEIGHT_TILE + THREADS - 1u) / THREADS;

// A stage is the input as [term quad][pixel], its rows staggered over the banks, and then the
// weights as [term][filter quad].
const uint ROW = TILE_PIXELS + STAGGER;
const uint STAGE_WEIGHTS = DEPTH_QUADS * ROW;
const uint STAGE = STAGE_WEIGHTS + WEIGHT_TILE;

shared vec4 memory[max(2u * STAGE, SLICES == 1 ? 0u : THREAD_SUMS * THREADS)];

Window windows[INPUT_FETCHES];
vec4 fetched_inputs[INPUT_FETCHES];
vec4 fetched_weights[WEIGHT_FETCHES];
vec4 sums[THREAD_SUMS];

uint own_slice() {
  return SLICES == 1 ? 0u : gl_LocalInvocationIndex / SLICE_THREADS;
}

uint thread_in_slice() {
  return gl_LocalInvocationIndex - own_slice() * SLICE_THREADS;
}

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
    memory[stage * STAGE + fetched_quad(i) * ROW + fetched_pixel(i)] = fetched_inputs[i];
  }
  ALWAYS_UNROLL for (uint i = 0u; i < WEIGHT_FETCHES; ++i) {
    if (!is_in_tile(i, WEIGHT_TILE)) continue;
    memory[stage * STAGE + STAGE_WEIGHTS + fetch_slot(i)] = fetched_weights[i];
  }
  barrier();
}

// A thread's first pixel (x) and filter quad (y); its others follow at a stride of all threads.
// Threads run along the output's contiguous axis, for coalesced stores, but in pairs across it:
// shared memory serves a quad that neighbours share at twice the rate.
uvec2 place_in_tile() {
  const uint ALONG = OUTPUT_NHWC != 0 ? FILTER_THREADS : PIXEL_THREADS;
  uint thread = thread_in_slice();
  uint along = thread / 2u % ALONG;
  uint across = thread / (2u * ALONG) * 2u + thread % 2u;
  return OUTPUT_NHWC != 0 ? uvec2(across, along) : uvec2(along, across);
}

void add_term(uint first_weight, vec4 x[THREAD_PIXELS], uint term) {
  ALWAYS_UNROLL for (uint f = 0u; f < THREAD_QUADS; ++f) {
    vec4 w = memory[first_weight + term * (TILE_FILTERS / 4) + f * FILTER_THREADS];
    ALWAYS_UNROLL for (uint p = 0u; p < THREAD_PIXELS; ++p) {
      sums[p * THREAD_QUADS + f] = fma(vec4(x[p][term]), w, sums[p * THREAD_QUADS + f]);
    }
  }
}

void multiply(uint stage, uvec2 place) {
  UNROLL for (uint done = 0u; done < DEPTH_QUADS; done += SLICES) {
    uint quad = done + own_slice();
    vec4 x[THREAD_PIXELS];
    ALWAYS_UNROLL for (uint p = 0u; p < THREAD_PIXELS; ++p) {
      x[p] = memory[stage * STAGE + quad * ROW + p * PIXEL_THREADS + place.x];
    }
    uint first_weight = stage * STAGE + STAGE_WEIGHTS + quad * TILE_FILTERS + place.y;
    // Written out: OpenGL has no hint to unroll, and a driver may index the quads at run time.
    add_term(first_weight, x, 0u);
    add_term(first_weight, x, 1u);
    add_term(first_weight, x, 2u);
    add_term(first_weight, x, 3u);
  }
}

// Emits sum `number` of the thread at `place`.
void emit_quad(Tile tile, uvec2 place, uint number, vec4 quad) {
  uint pixel = number / THREAD_QUADS * PIXEL_THREADS + place.x;
  uint first_filter = (number % THREAD_QUADS * FILTER_THREADS + place.y) * 4u;
#if OUTPUT_QUADS
  if (is_output(tile, pixel, first_filter)) emit_at(tile, pixel, first_filter, quad);
#else
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    if (is_output(tile, pixel, first_filter + i)) emit_at(tile, pixel, first_filter + i, quad[i]);
  }
#endif
}

// Takes a copy, so that the sums stay in registers even where these loops are not unrolled.
void emit_sums(Tile tile, uvec2 place, vec4 totals[THREAD_SUMS]) {
#if SLICES == 1
  UNROLL for (uint i = 0u; i < THREAD_SUMS; ++i) emit_quad(tile, place, i, totals[i]);
#else
  barrier();
  UNROLL for (uint i = 0u; i < THREAD_SUMS; ++i) {
    memory[i * THREADS + gl_LocalInvocationIndex] = totals[i];
  }
  barrier();
  UNROLL for (uint done = 0u; done < THREAD_SUMS; done += SLICES) {
    uint number = done + own_slice();
    if (number >= THREAD_SUMS) continue;
    vec4 total = vec4(0.0);
    UNROLL for (uint slice = 0u; slice < SLICES; ++slice) {
      total += memory[number * THREADS + slice * SLICE_THREADS + thread_in_slice()];
    }
    emit_quad(tile, place, number, total);
  }
#endif
}

void main() {
  Tile tile = own_tile();
  uvec2 place = place_in_tile();
  ALWAYS_UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) windows[i] =
      window_in(tile, fetched_pixel(i));
  vec4 totals[THREAD_SUMS];
  ALWAYS_UNROLL for (uint i = 0u; i < THREAD_SUMS; ++i) totals[i] = sums[i] = vec4(0.0);

  // Nested, since ending a block inside one flat loop makes NVIDIA's compiler spill.
  uint step_index = tile.first_step;
  fetch_step(tile, step_index);
  KEEP_ROLLED do {
    KEEP_ROLLED for (uint last = last_of_block(tile, step_index); step_index <= last;
                     ++step_index) {
      share_fetched(step_index % 2u);
      if (step_index < tile.last_step) fetch_step(tile, step_index + 1u);
      multiply(step_index % 2u, place);
    }
    ALWAYS_UNROLL for (uint i = 0u; i < THREAD_SUMS; ++i) end_block(totals[i], sums[i], BLOCKS);
  }
  while (BLOCKS > 1 && step_index <= tile.last_step);
  emit_sums(tile, place, totals);
}
