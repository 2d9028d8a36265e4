// The implicit GEMM on matrix units, which take 16-bit operands and keep float32 sums.
//
// With PARTS == 1 the operands are float16 as they stand. With PARTS == 2 each float32 is split
// into two bfloat16, which keep its range and 16 of its bits, and three of their four products are
// summed.
//
// A workgroup's subgroups form a grid over its tile, and each keeps SUBGROUP_PIXELS x
// SUBGROUP_FILTERS sums as matrices; at each place in the grid, SLICES subgroups divide the terms.
// The sum advances DEPTH terms at a step. The input passes through STAGES buffers of shared memory
// and the weights go straight to registers, both while earlier steps are multiplied. Their unit is
// an octet: eight 16-bit values.
//
// With FIXED_TERMS, for a short sum over few channels, each thread fetches whole pixels and the
// steps are unrolled. Every term's tap and channel is then a constant.

#if FIXED_TERMS && (STAGES != 1 || SPLIT_K || TILE_M % THREADS != 0)
#error "fixed terms need one stage, one split, and whole pixels for each thread"
#endif

#define INPUT_OCTETS (INPUT_NHWC && CHANNELS % 8 == 0)
#define OUTPUT_QUADS OUTPUT_HAS_QUADS
#include "problem.glsl"

#include "matrix_weights.glsl"
#include "parts.glsl"
#include "tiles.glsl"

CONSTANTS(matrix_gemm){SUBGROUP_PIXELS, SUBGROUP_FILTERS, SLICES, STAGES, FIXED_TERMS, SUMMATION};

#include "../../gemm/gpu/summation.glsl"

#include "../../gemm/gpu/steps.glsl"

layout(local_size_x = THREADS) in;

#if INPUT_OCTETS
READS(0, uvec4, inputs);
#else
READS(0, uint, inputs);
#endif
READS(1, uvec4, weights);

const uint PIXEL_MATRICES = SUBGROUP_PIXELS / MATRIX_ROWS;
const uint FILTER_MATRICES = SUBGROUP_FILTERS / MATRIX_COLUMNS;

// A subgroup takes its share of a step in layers, each one matrix deep.
const uint LAYERS = DEPTH / MATRIX_DEPTH / SLICES;
const uint LAYER_WEIGHTS = FILTER_MATRICES * PARTS;

// A row of shared memory is one pixel's octets, part by part. One more staggers the rows over the
// banks.
const uint OCTETS = DEPTH / 8;
const uint ROW = PARTS * OCTETS + 1u;
const uint STAGE = TILE_M * ROW;

// Octets per step, and how many of them each thread fetches.
const uint INPUT_TILE = TILE_M * OCTETS;
const uint INPUT_FETCHES = (INPUT_TILE + THREADS - 1u) / THREADS;

// Afterwards the same memory turns matrices into coalesced stores. A subgroup passes its sums
// through it in strips one matrix thick, whose lines run along the output's contiguous axis.
const uint STRIPS = OUTPUT_NHWC != 0 ? PIXEL_MATRICES : FILTER_MATRICES;
const uint STRIP_LINES = OUTPUT_NHWC != 0 ? MATRIX_ROWS : MATRIX_COLUMNS;
const uint LINE_FLOATS = OUTPUT_NHWC != 0 ? SUBGROUP_FILTERS : SUBGROUP_PIXELS;
const uint LINE = LINE_FLOATS / 4u + (OUTPUT_NHWC != 0 ? 2u : 1u);  // Staggered, too.
const uint STRIP = STRIP_LINES * LINE;
const uint STRIP_UNITS = STRIP_LINES * LINE_FLOATS / UNIT;

shared uvec4 memory[max(STAGES * STAGE, THREADS / SUBGROUP_THREADS * STRIP)];

// Eight terms as the input stores them, in one quad of words or two.
const uint OCTET_QUADS = HALF != 0 ? 1u : 2u;
struct Terms {
  uvec4 quads[OCTET_QUADS];
};

Window windows[INPUT_FETCHES];
Terms fetched_inputs[INPUT_FETCHES];
uvec4 fetched_weights[LAYERS * LAYER_WEIGHTS * THREAD_OCTETS];
LeftMatrix(Part) layer_inputs[PIXEL_MATRICES * PARTS];
SumMatrix sums[PIXEL_MATRICES * FILTER_MATRICES];

uint own_slice() {
  return gl_SubgroupID % SLICES;
}

// The subgroup's first pixel and filter in the tile.
uvec2 own_corner() {
  const uint ACROSS = TILE_N / SUBGROUP_FILTERS;
  uint place = gl_SubgroupID / SLICES;
  return uvec2(place / ACROSS * SUBGROUP_PIXELS, place % ACROSS * SUBGROUP_FILTERS);
}

#if FIXED_TERMS
uint fetched_pixel(uint fetch) {
  return fetch_slot(fetch % (TILE_M / THREADS));
}

uint fetched_octet(uint fetch) {
  return fetch / (TILE_M / THREADS);
}
#else
// Neighbouring threads take what is adjacent in device memory.
uint fetched_pixel(uint fetch) {
  return INPUT_NHWC != 0 ? fetch_slot(fetch) / OCTETS : fetch_slot(fetch) % TILE_M;
}

uint fetched_octet(uint fetch) {
  return INPUT_NHWC != 0 ? fetch_slot(fetch) % OCTETS : fetch_slot(fetch) / TILE_M;
}
#endif

#if !INPUT_OCTETS
void load_term(inout Terms terms, uint i, uint offset) {
#if HALF
  terms.quads[0][i / 2u] |= HALF_BITS(inputs, offset) << (i % 2u * 16u);
#else
  terms.quads[i / 4u][i % 4u] = inputs.at[offset];
#endif
}
#endif

Terms gather(Window window, uint step_index, uint term) {
  Terms terms;
  UNROLL for (uint i = 0u; i < OCTET_QUADS; ++i) terms.quads[i] = uvec4(0u);
  uint offset;
#if INPUT_OCTETS
  if (locate_term(window, step_index, term, offset)) {
    UNROLL for (uint i = 0u; i < OCTET_QUADS; ++i) {
      terms.quads[i] = inputs.at[offset / 8u * OCTET_QUADS + i];
    }
  }
#elif CHANNELS % 8 == 0
  if (locate_term(window, step_index, term, offset)) {  // The eight terms are channels of one tap.
    UNROLL for (uint i = 0u; i < 8u; ++i) load_term(terms, i, offset + i * INPUT_CHANNEL_STRIDE);
  }
#else
  UNROLL for (uint i = 0u; i < 8u; ++i) {
    if (locate_term(window, step_index, term + i, offset)) load_term(terms, i, offset);
  }
#endif
  return terms;
}

// A step past the last is not needed. Fetching whole octets again costs less than the branch.
void fetch_inputs(Tile tile, uint step_index) {
#if !INPUT_OCTETS
  if (step_index > tile.last_step) return;
#endif
  step_index = min(step_index, tile.last_step);
  UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) {
    if (!is_in_tile(i, INPUT_TILE)) continue;
    fetched_inputs[i] = gather(windows[i], step_index, fetched_octet(i) * 8u);
  }
}

// The first octet of one of a layer's matrices.
uint weights_at(Tile tile, uint step_index, uint layer, uint matrix) {
  const uint PANEL_LAYERS = PANEL_TERMS / MATRIX_DEPTH;
  // The subgroup's first matrix, and then the distance from it, which is a constant.
  uint corner = PANEL_N == TILE_N ? own_corner().y : (tile.first_filter + own_corner().y) % PANEL_N;
  uint panel = (tile.first_filter + (PANEL_N >= TILE_N ? 0u : own_corner().y)) / PANEL_N;
  uint first_layer =
      (tile.group * PANELS + panel) * PANEL_LAYERS + step_index * (LAYERS * SLICES) + own_slice();
  uint first = first_layer * LAYER_MATRICES + corner / MATRIX_COLUMNS * PARTS;
  uint layers = matrix / LAYER_MATRICES * PANEL_LAYERS + layer * SLICES;
  return first * MATRIX_OCTETS +
         (layers * LAYER_MATRICES + matrix % LAYER_MATRICES) * MATRIX_OCTETS;
}

void fetch_weights(Tile tile, uint step_index, uint layer) {
  if (!is_dealt()) return;
  UNROLL for (uint i = 0u; i < LAYER_WEIGHTS * THREAD_OCTETS; ++i) {
    uint first = weights_at(tile, step_index, layer, i / THREAD_OCTETS);
    fetched_weights[layer * LAYER_WEIGHTS * THREAD_OCTETS + i] =
        weights.at[first + dealt_octet(i % THREAD_OCTETS)];
  }
}

WeightMatrix weight_matrix(Tile tile, uint step_index, uint layer, uint matrix) {
  WeightMatrix w;
  if (is_dealt()) {
    uint first = (layer * LAYER_WEIGHTS + matrix) * THREAD_OCTETS;
    ALWAYS_UNROLL for (uint i = 0u; i < THREAD_OCTETS * 4u; ++i) {
      PartPair pair = pair_of(fetched_weights[first + i / 4u][i % 4u]);
      w[2u * i] = pair.x;
      w[2u * i + 1u] = pair.y;
    }
  } else {
    coopMatLoad(w, weights.at, weights_at(tile, step_index, layer, matrix), MATRIX_DEPTH / 8,
                COLUMN_MAJOR);
  }
  return w;
}

void share_terms(uint at, Terms terms) {
#if PARTS == 1
  memory[at] = terms.quads[0];
#else
  uvec4 high;
  uvec4 low;
  UNROLL for (uint i = 0u; i < 4u; ++i) {
#if HALF
    vec2 pair = unpackHalf2x16(terms.quads[0][i]);
#else
    vec2 pair = uintBitsToFloat(i % 2u == 0u ? terms.quads[i / 2u].xy : terms.quads[i / 2u].zw);
#endif
    high[i] = pack_bfloat16(pair);
    low[i] = pack_bfloat16(low_part(pair, truncated(pair)));
  }
  memory[at] = high;
  memory[at + OCTETS] = low;
#endif
}

// Passes a step's inputs on to shared memory, and fetches the next step's in their place.
void share_step(Tile tile, uint step_index) {
  UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) {
    if (!is_in_tile(i, INPUT_TILE)) continue;
    share_terms(step_index % STAGES * STAGE + fetched_pixel(i) * ROW + fetched_octet(i),
                fetched_inputs[i]);
  }
  fetch_inputs(tile, step_index + 1u);
}

// From shared memory: all parts of the subgroup's matrix `p`.
void load_inputs(uint step_index, uint layer, uint p) {
  uint first = step_index % STAGES * STAGE + (own_corner().x + p * MATRIX_ROWS) * ROW +
               (layer * SLICES + own_slice()) * (MATRIX_DEPTH / 8);
  UNROLL for (uint part = 0u; part < PARTS; ++part) {
    coopMatLoad(layer_inputs[p * PARTS + part], memory, first + part * OCTETS, ROW, ROW_MAJOR);
  }
}

void add_products(uint p, WeightMatrix w[LAYER_WEIGHTS]) {
  UNROLL for (uint x_part = 0u; x_part < PARTS; ++x_part) {
    UNROLL for (uint w_part = 0u; w_part < PARTS - x_part; ++w_part) {
      UNROLL for (uint f = 0u; f < FILTER_MATRICES; ++f) {
        uint i = p * FILTER_MATRICES + f;
        sums[i] = coopMatMulAdd(layer_inputs[p * PARTS + x_part], w[f * PARTS + w_part], sums[i]);
      }
    }
  }
}

// What is used up is replaced at once: the weights by the next step's and, with two stages, the
// inputs by the next layer's.
void multiply_layer(Tile tile, uint step_index, uint layer, bool has_next) {
  WeightMatrix w[LAYER_WEIGHTS];
  UNROLL for (uint i = 0u; i < LAYER_WEIGHTS; ++i) w[i] = weight_matrix(tile, step_index, layer, i);
  UNROLL for (uint p = 0u; p < PIXEL_MATRICES; ++p) {
#if STAGES == 1
    load_inputs(step_index, layer, p);
    add_products(p, w);
#else
    add_products(p, w);
    if (layer + 1u < LAYERS) {
      load_inputs(step_index, layer + 1u, p);
    } else if (has_next) {
      load_inputs(step_index + 1u, 0u, p);
    }
#endif
  }
  if (has_next) fetch_weights(tile, step_index + 1u, layer);
}

#if STAGES == 1
void multiply(Tile tile, uint step_index, bool has_next) {
  UNROLL for (uint i = 0u; i < LAYERS; ++i) multiply_layer(tile, step_index, i, has_next);
}

#define TAKE_STEP(tile, step_index)      \
  {                                      \
    barrier();                           \
    multiply(tile, step_index, true);    \
    barrier();                           \
    share_step(tile, (step_index) + 1u); \
  }
#else
// The last layer is in registers before the barrier, so the next step may overwrite this one's
// stage. That layer's products hide the wait for the next step's first.
void multiply(Tile tile, uint step_index, bool has_next) {
  if (has_next) share_step(tile, step_index + 1u);
  UNROLL for (uint i = 0u; i < LAYERS - 1u; ++i) multiply_layer(tile, step_index, i, has_next);
  if (has_next) barrier();
  multiply_layer(tile, step_index, LAYERS - 1u, has_next);
}

#define TAKE_STEP(tile, step_index) multiply(tile, step_index, true)
#endif

// The last step stands apart, so that no other asks whether one follows. A step is a macro, since
// with one more level of calls NVIDIA's compiler makes this kernel up to eight times slower.
void multiply_all(Tile tile) {
#if STAGES == 2
  barrier();
  UNROLL for (uint p = 0u; p < PIXEL_MATRICES; ++p) load_inputs(tile.first_step, 0u, p);
#endif
#if FIXED_TERMS
  UNROLL for (uint i = 0u; i < ALL_STEPS - 1u; ++i) TAKE_STEP(tile, i);
#elif SUMMATION == ONE_BLOCK
  KEEP_ROLLED for (uint i = tile.first_step; i < tile.last_step; ++i) TAKE_STEP(tile, i);
#else
  SumMatrix totals[PIXEL_MATRICES * FILTER_MATRICES] = sums;
  KEEP_ROLLED for (uint step_index = tile.first_step; step_index < tile.last_step;) {
    uint end = min(last_of_block(tile, step_index) + 1u, tile.last_step);
    KEEP_ROLLED for (; step_index < end; ++step_index) TAKE_STEP(tile, step_index);
    UNROLL for (uint i = 0u; i < PIXEL_MATRICES * FILTER_MATRICES; ++i) {
      totals[i] += sums[i];
      sums[i] = SumMatrix(0.0);
    }
  }
  sums = totals;
#endif
#if STAGES == 1
  barrier();
#endif
  multiply(tile, tile.last_step, false);
}

Sum unit_at(uint at, uint along) {
#if OUTPUT_QUADS
  return uintBitsToFloat(memory[at + along / 4u]);
#else
  return uintBitsToFloat(memory[at + along / 4u][along % 4u]);
#endif
}

void emit_unit(Tile tile, uint strip, uint unit, bool is_at_edge) {
  if (STRIP_UNITS % (SLICES * SUBGROUP_THREADS) != 0u && unit >= STRIP_UNITS) return;
  uint line = unit / (LINE_FLOATS / UNIT);
  uint along = unit % (LINE_FLOATS / UNIT) * UNIT;
  uint across = strip * STRIP_LINES + line;
  uvec2 place = own_corner() + (OUTPUT_NHWC != 0 ? uvec2(across, along) : uvec2(along, across));
  if (is_at_edge && !is_output(tile, place.x, place.y)) return;
  uint at = (gl_SubgroupID - own_slice()) * STRIP + line * LINE;
  Sum sum = unit_at(at, along);
  UNROLL for (uint slice = 1u; slice < SLICES; ++slice) sum += unit_at(at + slice * STRIP, along);
  emit_at(tile, place.x, place.y, sum);
}

#if SLICES == 1
#define await_slices subgroupBarrier
#else
#define await_slices barrier
#endif

void emit_strip(Tile tile, uint strip, bool is_at_edge) {
  uint first = gl_SubgroupID * STRIP;
#if OUTPUT_NHWC
  UNROLL for (uint f = 0u; f < FILTER_MATRICES; ++f) {
    coopMatStore(sums[strip * FILTER_MATRICES + f], memory, first + f * MATRIX_COLUMNS / 4, LINE,
                 ROW_MAJOR);
  }
#else
  UNROLL for (uint p = 0u; p < PIXEL_MATRICES; ++p) {
    coopMatStore(sums[p * FILTER_MATRICES + strip], memory, first + p * MATRIX_ROWS / 4, LINE,
                 COLUMN_MAJOR);
  }
#endif
  await_slices();

  uint unit = own_slice() * SUBGROUP_THREADS + gl_SubgroupInvocationID;
  UNROLL for (uint done = 0u; done < STRIP_UNITS; done += SLICES * SUBGROUP_THREADS) {
    emit_unit(tile, strip, done + unit, is_at_edge);
  }
  await_slices();
}

void main() {
  Tile tile = own_tile();
  UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) windows[i] = window_in(tile, fetched_pixel(i));
  UNROLL for (uint i = 0u; i < PIXEL_MATRICES * FILTER_MATRICES; ++i) sums[i] = SumMatrix(0.0);

  fetch_inputs(tile, tile.first_step);
  UNROLL for (uint layer = 0u; layer < LAYERS; ++layer) fetch_weights(tile, tile.first_step, layer);
  share_step(tile, tile.first_step);
  multiply_all(tile);
  barrier();

  // Written out twice, so that the usual case has no branch between its loads and stores.
  if (is_output(tile, TILE_M - 1u, TILE_N - 1u)) {
    UNROLL for (uint strip = 0u; strip < STRIPS; ++strip) emit_strip(tile, strip, false);
  } else {
    UNROLL for (uint strip = 0u; strip < STRIPS; ++strip) emit_strip(tile, strip, true);
  }
}
