// The main loop of a tiled matrix product, [M x K] times [K x N].
//
// A workgroup computes TILE_M x TILE_N outputs, and each thread keeps THREAD_M x THREAD_N of them
// in registers. The sum advances DEPTH terms at a step, through shared memory that is
// double-buffered: while one step is multiplied, the next is on its way from device memory, and one
// barrier per step is enough. So that a small tile still has many threads, SLICES sets of them may
// divide each step, and add up their sums at the end.
//
// Shared memory is only ever accessed four numbers at a time. A quad of A is four terms of one row,
// and a quad of B is four columns of one term.
//
// The shader that includes this has first defined, for places within the tile:
//
//   Tile own_tile()                                  which has a first_step and a last_step
//   Row row_in(Tile, uint row)                       whatever locates a row of A
//   FetchedA load_a(Row, uint step, uint term)       zero past the end of the sum
//   FetchedB load_b(Tile, uint step, uint place)     a step's quads are [term][column quad]
//   Numbers unpack_a(FetchedA), unpack_b(FetchedB)   called a step later, as they wait for the load
//   bool is_output(Tile, uint row, uint column)
//   void emit_at(Tile, uint row, uint column, Sum)
//   A_ALONG_K, B_ALONG_K                             whether terms are neighbours in memory
//   BLOCK_STEPS                                      the steps that are summed from zero

CONSTANTS(main_loop){
    THREADS,   TILE_M, TILE_N, THREAD_M, THREAD_N, DEPTH, SLICES, COLUMNS_ADJACENT,
    STAGGER,    // Quads that pad each row of A in shared memory.
    SUMMATION,  // See summation.glsl.
};

#include "../../gemm/gpu/summation.glsl"

layout(local_size_x = THREADS) in;

#include "../../gemm/gpu/steps.glsl"

const uint ROW_THREADS = TILE_M / THREAD_M;
const uint COLUMN_THREADS = TILE_N / THREAD_N;
const uint SLICE_THREADS = ROW_THREADS * COLUMN_THREADS;
const uint THREAD_QUADS = THREAD_N / 4;
const uint THREAD_SUMS = THREAD_M * THREAD_QUADS;
const uint DEPTH_QUADS = DEPTH / 4;

// Quads per step, and how many of them each thread fetches.
const uint A_TILE = TILE_M * DEPTH_QUADS;
const uint B_TILE = DEPTH * TILE_N / 4;
const uint A_FETCHES = (A_TILE + THREADS - 1u) / THREADS;
const uint B_FETCHES = (B_TILE + THREADS - 1u) / THREADS;

// A stage is A as [term quad][row], staggered over the banks, and then B as
// [term][column quad].
const uint LINE = TILE_M + STAGGER;
const uint STAGE_B = DEPTH_QUADS * LINE;
const uint STAGE = STAGE_B + B_TILE;

shared Numbers memory[max(2u * STAGE, SLICES == 1 ? 0u : THREAD_SUMS * THREADS)];

Row rows[A_FETCHES];
FetchedA fetched_a[A_FETCHES];
FetchedB fetched_b[B_FETCHES];
Numbers sums[THREAD_SUMS];

uint own_slice() {
  return SLICES == 1 ? 0u : gl_LocalInvocationIndex / SLICE_THREADS;
}

uint thread_in_slice() {
  return gl_LocalInvocationIndex - own_slice() * SLICE_THREADS;
}

// Neighbouring threads take what is adjacent in device memory.
uint fetched_row(uint fetch) {
  return A_ALONG_K != 0 ? fetch_slot(fetch) / DEPTH_QUADS : fetch_slot(fetch) % TILE_M;
}
uint fetched_quad(uint fetch) {
  return A_ALONG_K != 0 ? fetch_slot(fetch) % DEPTH_QUADS : fetch_slot(fetch) / TILE_M;
}
uint fetched_b_place(uint fetch) {
  uint slot = fetch_slot(fetch);
  return B_ALONG_K != 0 ? slot % DEPTH * (TILE_N / 4) + slot / DEPTH : slot;
}

void fetch_step(Tile tile, uint step_index) {
  ALWAYS_UNROLL for (uint i = 0u; i < A_FETCHES; ++i) {
    if (!is_in_tile(i, A_TILE)) continue;
    fetched_a[i] = load_a(rows[i], step_index, fetched_quad(i) * 4u);
  }
  ALWAYS_UNROLL for (uint i = 0u; i < B_FETCHES; ++i) {
    if (!is_in_tile(i, B_TILE)) continue;
    fetched_b[i] = load_b(tile, step_index, fetched_b_place(i));
  }
}

void share_fetched(uint stage) {
  ALWAYS_UNROLL for (uint i = 0u; i < A_FETCHES; ++i) {
    if (!is_in_tile(i, A_TILE)) continue;
    memory[stage * STAGE + fetched_quad(i) * LINE + fetched_row(i)] = unpack_a(fetched_a[i]);
  }
  ALWAYS_UNROLL for (uint i = 0u; i < B_FETCHES; ++i) {
    if (!is_in_tile(i, B_TILE)) continue;
    memory[stage * STAGE + STAGE_B + fetched_b_place(i)] = unpack_b(fetched_b[i]);
  }
  barrier();
}

// A thread's first row (x) and column quad (y); its others follow at a stride of all threads.
// Threads run along the output's contiguous axis, for coalesced stores, but in pairs across it:
// shared memory serves a quad that neighbours share at twice the rate.
uvec2 place_in_tile() {
  const uint ALONG = COLUMNS_ADJACENT != 0 ? COLUMN_THREADS : ROW_THREADS;
  uint thread = thread_in_slice();
  uint along = thread / 2u % ALONG;
  uint across = thread / (2u * ALONG) * 2u + thread % 2u;
  return COLUMNS_ADJACENT != 0 ? uvec2(across, along) : uvec2(along, across);
}

void add_term(uint first_b, Numbers x[THREAD_M], uint term) {
  ALWAYS_UNROLL for (uint f = 0u; f < THREAD_QUADS; ++f) {
    Numbers w = memory[first_b + term * (TILE_N / 4) + f * COLUMN_THREADS];
    ALWAYS_UNROLL for (uint p = 0u; p < THREAD_M; ++p) {
#ifdef INTEGERS
      uint codes = x[p][term];
      sums[p * THREAD_QUADS + f] +=
          uvec4(dot_s8(codes, w.x), dot_s8(codes, w.y), dot_s8(codes, w.z), dot_s8(codes, w.w));
#else
      sums[p * THREAD_QUADS + f] = fma(vec4(x[p][term]), w, sums[p * THREAD_QUADS + f]);
#endif
    }
  }
}

void multiply(uint stage, uvec2 place) {
  UNROLL for (uint done = 0u; done < DEPTH_QUADS; done += SLICES) {
    uint quad = done + own_slice();
    Numbers x[THREAD_M];
    ALWAYS_UNROLL for (uint p = 0u; p < THREAD_M; ++p) {
      x[p] = memory[stage * STAGE + quad * LINE + p * ROW_THREADS + place.x];
    }
    uint first_b = stage * STAGE + STAGE_B + quad * TILE_N + place.y;
    // Written out: OpenGL has no hint to unroll, and a driver may index the quads at run time.
    add_term(first_b, x, 0u);
    add_term(first_b, x, 1u);
    add_term(first_b, x, 2u);
    add_term(first_b, x, 3u);
  }
}

// Emits sum `number` of the thread at `place`.
void emit_quad(Tile tile, uvec2 place, uint number, Numbers quad) {
  uint row = number / THREAD_QUADS * ROW_THREADS + place.x;
  uint first_column = (number % THREAD_QUADS * COLUMN_THREADS + place.y) * 4u;
#if OUTPUT_QUADS
  if (is_output(tile, row, first_column)) emit_at(tile, row, first_column, quad);
#else
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    if (is_output(tile, row, first_column + i)) emit_at(tile, row, first_column + i, quad[i]);
  }
#endif
}

// Takes a copy, so that the sums stay in registers even where these loops are not unrolled.
void emit_sums(Tile tile, uvec2 place, Numbers totals[THREAD_SUMS]) {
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
    Numbers total = Numbers(0.0);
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
  ALWAYS_UNROLL for (uint i = 0u; i < A_FETCHES; ++i) rows[i] = row_in(tile, fetched_row(i));
  Numbers totals[THREAD_SUMS];
  ALWAYS_UNROLL for (uint i = 0u; i < THREAD_SUMS; ++i) totals[i] = sums[i] = Numbers(0.0);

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
    ALWAYS_UNROLL for (uint i = 0u; i < THREAD_SUMS; ++i) end_block(totals[i], sums[i], SUMMATION);
  }
  while (SUMMATION != ONE_BLOCK && step_index <= tile.last_step);
  emit_sums(tile, place, totals);
}
