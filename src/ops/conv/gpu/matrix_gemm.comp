// The implicit GEMM on matrix units, which take 16-bit operands and keep float32 sums.
//
// With PARTS == 1 the operands are float16 as they stand. With PARTS == 2 each float32 is split
// into two bfloat16, which keep its range and 16 of its bits, and three of their four products are
// summed.
//
// A workgroup's subgroups form a grid over its tile, and each keeps SUBGROUP_PIXELS x
// SUBGROUP_FILTERS sums as matrices. The sum advances DEPTH terms at a step, through STAGES buffers
// of shared memory, while the next step is on its way from device memory. The unit of both is an
// octet: eight 16-bit terms of one pixel or filter.

#define INPUT_OCTETS (INPUT_NHWC && CHANNELS % 8 == 0)
#define OUTPUT_QUADS OUTPUT_HAS_QUADS
#include "problem.glsl"

#include "parts.glsl"
#include "tiles.glsl"

layout(local_size_x = THREADS) in;

#if INPUT_OCTETS
READS(0, uvec4, inputs);
#else
READS(0, uint, inputs);
#endif
READS(1, uvec4, weights);

#if PARTS == 1
#define Part float16_t
#else
#define Part bfloat16_t
#endif

const uint PIXEL_MATRICES = SUBGROUP_PIXELS / MATRIX_ROWS;
const uint FILTER_MATRICES = SUBGROUP_FILTERS / MATRIX_COLUMNS;

// A row of shared memory is one pixel's or filter's octets, part by part. One more staggers the
// rows over the banks.
const uint OCTETS = DEPTH / 8;
const uint ROW = PARTS * OCTETS + 1u;
const uint STAGE = (TILE_PIXELS + TILE_FILTERS) * ROW;

// Octets per step, and how many of them each thread fetches.
const uint INPUT_TILE = TILE_PIXELS * OCTETS;
const uint WEIGHT_TILE = TILE_FILTERS * PARTS * OCTETS;
const uint INPUT_FETCHES = (INPUT_TILE + THREADS - 1u) / THREADS;
const uint WEIGHT_FETCHES = (WEIGHT_TILE + THREADS - 1u) / THREADS;

// Afterwards the same memory turns matrices into coalesced stores. A subgroup passes its sums
// through it in strips one matrix thick, whose lines run along the output's contiguous axis.
const uint STRIPS = OUTPUT_NHWC != 0 ? PIXEL_MATRICES : FILTER_MATRICES;
const uint STRIP_LINES = OUTPUT_NHWC != 0 ? MATRIX_ROWS : MATRIX_COLUMNS;
const uint LINE_FLOATS = OUTPUT_NHWC != 0 ? SUBGROUP_FILTERS : SUBGROUP_PIXELS;
const uint LINE = LINE_FLOATS / 4u + (OUTPUT_NHWC != 0 ? 2u : 1u);  // Staggered, too.
const uint STRIP_UNITS = STRIP_LINES * LINE_FLOATS / UNIT;

shared uvec4 memory[max(STAGES * STAGE, THREADS / SUBGROUP_THREADS * STRIP_LINES * LINE)];

// Eight terms as the input stores them, in one quad of words or two.
const uint OCTET_QUADS = HALF != 0 ? 1u : 2u;
struct Terms {
  uvec4 quads[OCTET_QUADS];
};

Window windows[INPUT_FETCHES];
Terms fetched_inputs[INPUT_FETCHES];
uvec4 fetched_weights[WEIGHT_FETCHES];
SumMatrix sums[PIXEL_MATRICES * FILTER_MATRICES];

// Neighbouring threads take what is adjacent in device memory.
uint fetched_pixel(uint fetch) {
  return INPUT_NHWC != 0 ? fetch_slot(fetch) / OCTETS : fetch_slot(fetch) % TILE_PIXELS;
}

uint fetched_octet(uint fetch) {
  return INPUT_NHWC != 0 ? fetch_slot(fetch) % OCTETS : fetch_slot(fetch) / TILE_PIXELS;
}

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

void fetch_step(Tile tile, uint step_index) {
  UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) {
    if (!is_in_tile(i, INPUT_TILE)) continue;
    fetched_inputs[i] = gather(windows[i], step_index, fetched_octet(i) * 8u);
  }
  UNROLL for (uint i = 0u; i < WEIGHT_FETCHES; ++i) {
    if (!is_in_tile(i, WEIGHT_TILE)) continue;
    fetched_weights[i] =
        weights.at[(tile.panel * ALL_STEPS + step_index) * WEIGHT_TILE + fetch_slot(i)];
  }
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

void share_fetched(uint stage) {
  UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) {
    if (!is_in_tile(i, INPUT_TILE)) continue;
    share_terms(stage * STAGE + fetched_pixel(i) * ROW + fetched_octet(i), fetched_inputs[i]);
  }
  UNROLL for (uint i = 0u; i < WEIGHT_FETCHES; ++i) {
    if (!is_in_tile(i, WEIGHT_TILE)) continue;
    uint row = TILE_PIXELS + fetch_slot(i) / (PARTS * OCTETS);
    memory[stage * STAGE + row * ROW + fetch_slot(i) % (PARTS * OCTETS)] = fetched_weights[i];
  }
}

// `corner` is the subgroup's first pixel and filter in the tile.
void multiply(uint stage, uvec2 corner) {
  UNROLL for (uint octet = 0u; octet < OCTETS; octet += MATRIX_DEPTH / 8) {
    RightMatrix(Part) w[FILTER_MATRICES * PARTS];
    UNROLL for (uint i = 0u; i < FILTER_MATRICES * PARTS; ++i) {
      uint row = TILE_PIXELS + corner.y + i / PARTS * MATRIX_COLUMNS;
      coopMatLoad(w[i], memory, stage * STAGE + row * ROW + i % PARTS * OCTETS + octet, ROW,
                  COLUMN_MAJOR);
    }
    UNROLL for (uint p = 0u; p < PIXEL_MATRICES; ++p) {
      UNROLL for (uint x_part = 0u; x_part < PARTS; ++x_part) {
        LeftMatrix(Part) x;
        uint row = corner.x + p * MATRIX_ROWS;
        coopMatLoad(x, memory, stage * STAGE + row * ROW + x_part * OCTETS + octet, ROW, ROW_MAJOR);
        UNROLL for (uint w_part = 0u; w_part < PARTS - x_part; ++w_part) {
          UNROLL for (uint f = 0u; f < FILTER_MATRICES; ++f) {
            uint i = p * FILTER_MATRICES + f;
            sums[i] = coopMatMulAdd(x, w[f * PARTS + w_part], sums[i]);
          }
        }
      }
    }
  }
}

void emit_unit(Tile tile, uvec2 corner, uint strip, uint unit, bool is_at_edge) {
  if (STRIP_UNITS % SUBGROUP_THREADS != 0u && unit >= STRIP_UNITS) return;
  uint line = unit / (LINE_FLOATS / UNIT);
  uint along = unit % (LINE_FLOATS / UNIT) * UNIT;
  uint across = strip * STRIP_LINES + line;
  uvec2 place = corner + (OUTPUT_NHWC != 0 ? uvec2(across, along) : uvec2(along, across));
  if (is_at_edge && !is_output(tile, place.x, place.y)) return;
  uint at = (gl_SubgroupID * STRIP_LINES + line) * LINE + along / 4u;
#if OUTPUT_QUADS
  emit_at(tile, place.x, place.y, uintBitsToFloat(memory[at]));
#else
  emit_at(tile, place.x, place.y, uintBitsToFloat(memory[at][along % 4u]));
#endif
}

void emit_strip(Tile tile, uvec2 corner, uint strip, bool is_at_edge) {
  uint first = gl_SubgroupID * STRIP_LINES * LINE;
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
  subgroupBarrier();

  UNROLL for (uint done = 0u; done < STRIP_UNITS; done += SUBGROUP_THREADS) {
    emit_unit(tile, corner, strip, done + gl_SubgroupInvocationID, is_at_edge);
  }
  subgroupBarrier();
}

void main() {
  const uint ACROSS = TILE_FILTERS / SUBGROUP_FILTERS;
  Tile tile = own_tile();
  uvec2 corner =
      uvec2(gl_SubgroupID / ACROSS * SUBGROUP_PIXELS, gl_SubgroupID % ACROSS * SUBGROUP_FILTERS);
  UNROLL for (uint i = 0u; i < INPUT_FETCHES; ++i) windows[i] = window_in(tile, fetched_pixel(i));
  UNROLL for (uint i = 0u; i < PIXEL_MATRICES * FILTER_MATRICES; ++i) sums[i] = SumMatrix(0.0);

  fetch_step(tile, tile.first_step);
  share_fetched(tile.first_step % STAGES);
  KEEP_ROLLED for (uint step_index = tile.first_step; step_index < tile.last_step; ++step_index) {
    fetch_step(tile, step_index + 1u);
    barrier();
    multiply(step_index % STAGES, corner);
    if (STAGES == 1) barrier();
    share_fetched((step_index + 1u) % STAGES);
  }
  barrier();
  multiply(tile.last_step % STAGES, corner);
  barrier();

  // Written out twice, so that the usual case has no branch between its loads and stores.
  if (is_output(tile, corner.x + SUBGROUP_PIXELS - 1u, corner.y + SUBGROUP_FILTERS - 1u)) {
    UNROLL for (uint strip = 0u; strip < STRIPS; ++strip) emit_strip(tile, corner, strip, false);
  } else {
    UNROLL for (uint strip = 0u; strip < STRIPS; ++strip) emit_strip(tile, corner, strip, true);
  }
}
