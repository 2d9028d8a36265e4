// A tile's sums on matrix units, and their way out.
//
// A workgroup's subgroups form a grid over its tile, and each keeps SUBGROUP_M x SUBGROUP_N sums as
// matrices. At each place in the grid, SLICES subgroups divide the terms.
//
// The kernel defines first: Tile, emit_at and touch_at; nearest_output, which moves a unit in the
// tile back within the output; and OPERAND_OCTETS, which is how much of `memory` its operands need.

CONSTANTS(matrix_sums){
    THREADS,        TILE_M, TILE_N, SUBGROUP_M, SUBGROUP_N, SLICES, ROUND_STRIPS,
    OUTPUT_ALONG_N,  // A row's outputs are neighbours in memory, and not a column's.
};

const uint M_MATRICES = SUBGROUP_M / MATRIX_ROWS;
const uint N_MATRICES = SUBGROUP_N / MATRIX_COLUMNS;
const uint SUM_MATRICES = M_MATRICES * N_MATRICES;

// After the last step, shared memory turns matrices into coalesced stores. A subgroup passes its
// sums through it in strips one matrix thick, whose lines run along the output's contiguous axis,
// ROUND_STRIPS of them at a time.
const uint STRIPS = OUTPUT_ALONG_N != 0 ? M_MATRICES : N_MATRICES;
const uint STRIP_LINES = OUTPUT_ALONG_N != 0 ? MATRIX_ROWS : MATRIX_COLUMNS;
const uint LINE_FLOATS = OUTPUT_ALONG_N != 0 ? SUBGROUP_N : SUBGROUP_M;
const uint LINE = LINE_FLOATS / 4u + (OUTPUT_ALONG_N != 0 ? 2u : 1u);  // Staggered over the banks.
const uint ROUND_LINES = ROUND_STRIPS * STRIP_LINES;
const uint ROUND = ROUND_LINES * LINE;
const uint ROUND_UNITS = ROUND_LINES * LINE_FLOATS / UNIT;

shared uvec4 memory[max(OPERAND_OCTETS, THREADS / SUBGROUP_THREADS * ROUND)];

SumMatrix sums[SUM_MATRICES];

void clear_sums() {
  UNROLL for (uint i = 0u; i < SUM_MATRICES; ++i) sums[i] = SumMatrix(0);
}

// Moves the sums of a block into the totals of all the blocks.
#define END_BLOCK(totals)                           \
  UNROLL for (uint i = 0u; i < SUM_MATRICES; ++i) { \
    totals[i] += sums[i];                           \
    sums[i] = SumMatrix(0);                         \
  }

#if defined(INTEGERS) && OPERAND_DEPTH == MATRIX_DEPTH
#define DEFINE_CODES_OF(Matrix)                                \
  Matrix(int8_t) codes_of(Matrix(Part) pairs, uint shift) {    \
    Matrix(int8_t) codes;                                      \
    ALWAYS_UNROLL for (int i = 0; i < codes.length(); ++i) {   \
      codes[i] = int8_t(word_of(PartWord(pairs[i])) >> shift); \
    }                                                          \
    return codes;                                              \
  }
DEFINE_CODES_OF(LeftMatrix)
DEFINE_CODES_OF(RightMatrix)
#define MULTIPLY_ADD(a, b, sum)                   \
  coopMatMulAdd(codes_of(a, 0u), codes_of(b, 0u), \
                coopMatMulAdd(codes_of(a, 8u), codes_of(b, 8u), sum))
#else
#define MULTIPLY_ADD coopMatMulAdd
#endif

// Adds to row `m` of the subgroup's matrices. `right` has each column's parts in turn.
void add_products(uint m, LeftMatrix(Part) left[PARTS],
                  RightMatrix(Part) right[N_MATRICES * PARTS]) {
  UNROLL for (uint i = 0u; i < PARTS; ++i) {
    UNROLL for (uint j = 0u; j < PARTS - i; ++j) {
      UNROLL for (uint n = 0u; n < N_MATRICES; ++n) {
        uint at = m * N_MATRICES + n;
        sums[at] = MULTIPLY_ADD(left[i], right[n * PARTS + j], sums[at]);
      }
    }
  }
}

Sum unit_at(uint at, uint along) {
#if OUTPUT_QUADS
  return numbers_of(memory[at + along / 4u]);
#else
  return uintBitsToFloat(memory[at + along / 4u][along % 4u]);
#endif
}

// A place in the tile, from how far it lies across and along the subgroup's lines.
uvec2 place_of(uint across, uint along) {
  return own_corner() + (OUTPUT_ALONG_N != 0 ? uvec2(across, along) : uvec2(along, across));
}

// A unit past the output's edge stores the nearest one again. A branch would make each unit wait
// for its own loads.
void emit_unit(Tile tile, uint round, uint done, uint thread) {
  const uint LINE_UNITS = LINE_FLOATS / UNIT;
  uint unit = done + thread;
  if (ROUND_UNITS % (SLICES * SUBGROUP_THREADS) != 0u && unit >= ROUND_UNITS) return;
  // Spelled so, a compiler sees when a thread keeps its columns, and loads their biases once.
  uint column = (done % LINE_UNITS + thread) % LINE_UNITS * UNIT;
  uvec2 place = nearest_output(tile, place_of(round * ROUND_LINES + unit / LINE_UNITS, column));
  uvec2 within = place - place_of(round * ROUND_LINES, 0u);
  uint line = OUTPUT_ALONG_N != 0 ? within.x : within.y;
  uint along = OUTPUT_ALONG_N != 0 ? within.y : within.x;
  uint at = (gl_SubgroupID - own_slice()) * ROUND + line * LINE;
  Sum sum = unit_at(at, along);
  UNROLL for (uint slice = 1u; slice < SLICES; ++slice) sum += unit_at(at + slice * ROUND, along);
  emit_at(tile, place.x, place.y, sum);
}

void emit_round(Tile tile, uint round) {
  uvec2 corner = place_of(round * ROUND_LINES, 0u);
  if (nearest_output(tile, corner) != corner) return;
  uint thread = own_slice() * SUBGROUP_THREADS + gl_SubgroupInvocationID;
  UNROLL for (uint done = 0u; done < ROUND_UNITS; done += SLICES * SUBGROUP_THREADS) {
    emit_unit(tile, round, done, thread);
  }
}

void share_strip(uint strip) {
  uint first = gl_SubgroupID * ROUND + strip % ROUND_STRIPS * STRIP_LINES * LINE;
#if OUTPUT_ALONG_N
  UNROLL for (uint n = 0u; n < N_MATRICES; ++n) {
    coopMatStore(sums[strip * N_MATRICES + n], memory, first + n * MATRIX_COLUMNS / 4, LINE,
                 ROW_MAJOR);
  }
#else
  UNROLL for (uint m = 0u; m < M_MATRICES; ++m) {
    coopMatStore(sums[m * N_MATRICES + strip], memory, first + m * MATRIX_ROWS / 4, LINE,
                 COLUMN_MAJOR);
  }
#endif
}

#if SLICES == 1
#define await_slices subgroupBarrier
#else
#define await_slices barrier
#endif

// The rounds share one copy of the epilogue, which then fits in the instruction cache.
void emit_sums(Tile tile) {
  barrier();
  KEEP_ROLLED for (uint round = 0u; round < STRIPS / ROUND_STRIPS; ++round) {
    if (round > 0u) await_slices();
    UNROLL for (uint strip = 0u; strip < STRIPS; ++strip) {
      if (strip / ROUND_STRIPS == round) share_strip(strip);
    }
    await_slices();
    emit_round(tile, round);
  }
}

// Brings the tile's biases into the cache beside the first operands, and all of a large tile's
// residual, so that the epilogue does not wait for device memory. Only the store, which never
// happens, keeps the loads.
void touch_addends(Tile tile) {
  const uint RUN_LENGTH = 16u;
  const uint ROW_RUNS = (TILE_N + RUN_LENGTH - 1u) / RUN_LENGTH;
  const bool IS_LARGE = OUTPUT_ALONG_N != 0 && TILE_M * TILE_N > 4096;
  const uint RUNS = HAS_RESIDUAL != 0 && IS_LARGE ? TILE_M * ROW_RUNS : ROW_RUNS;
  float touched = 0.0;
  UNROLL for (uint done = 0u; done < RUNS; done += THREADS) {
    uint run = min(done + gl_LocalInvocationIndex, RUNS - 1u);
    touched +=
        touch_at(tile, nearest_output(tile, uvec2(run / ROW_RUNS, run % ROW_RUNS * RUN_LENGTH)));
  }
  if ((floatBitsToUint(touched) & OPAQUE_ZERO) != 0u) memory[0].x = 0u;
}
