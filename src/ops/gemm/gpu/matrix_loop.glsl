// The main loop of a product on matrix units, which take 16-bit operands and keep float32 sums.
//
// The sum advances DEPTH terms at a step, and a subgroup takes its share of a step in layers, each
// one matrix deep. A passes through STAGES buffers of shared memory, and is fetched while earlier
// steps are multiplied. So is B. With B_STAGES == 1 it is multiplied in the registers that it was
// fetched to; with 2 it is first moved out of them, to others or to shared memory. B_STAGES == 0 is
// for GPUs with few registers, and many threads to hide a wait: the layers stay a loop, and each
// fetches its own B.
//
// With FIXED_TERMS, for a sum of at most 32 FIXED_STEPS, each thread fetches whole rows and the
// steps are unrolled. Every term is then a constant.
//
// Beside what matrix_sums.glsl takes, the kernel defines first: own_tile, Row, row_in and load_a;
// A_OCTETS, if load_a loads vectors; and B_STAGE, the octets of shared memory for B in each stage.

CONSTANTS(matrix_loop){
    DEPTH,     STAGES, B_STAGES, FIXED_TERMS, SUMMATION, FINISHES_SPLITS,
    A_ALONG_K,  // A's terms are neighbours in memory, and not its rows.
};

#include "../../gemm/gpu/summation.glsl"

#include "../../gemm/gpu/steps.glsl"

layout(local_size_x = THREADS) in;

// A row of shared memory is one row's octets, part by part. One more staggers the rows over the
// banks.
const uint OCTETS = DEPTH / 8;
const uint ROW = PARTS * OCTETS + 1u;
const uint A_STAGE = TILE_M * ROW;
const uint STAGE = A_STAGE + B_STAGE;
const uint OPERAND_OCTETS = STAGES * STAGE;

#include "../../gemm/gpu/matrix_sums.glsl"

const uint LAYERS = DEPTH / MATRIX_DEPTH / SLICES;

// The kernel defines these afterwards. A layer's matrices are numbered by column, then by part.
void fetch_b(Tile tile, uint step_index, uint layer);
void take_b(uint step_index);
void finish_splits(Tile tile);
RightMatrix(Part) right_matrix(Tile tile, uint step_index, uint layer, uint matrix);

// Octets per step, and how many of them each thread fetches.
const uint A_TILE = TILE_M * OCTETS;
const uint A_FETCHES = (A_TILE + THREADS - 1u) / THREADS;

Row rows[A_FETCHES];
Octet fetched_a[A_FETCHES];
LeftMatrix(Part) layer_a[M_MATRICES][PARTS];

#if FIXED_TERMS
uint fetched_row(uint fetch) {
  return fetch_slot(fetch % (TILE_M / THREADS));
}

uint fetched_octet(uint fetch) {
  return fetch / (TILE_M / THREADS);
}
#else
// Neighbouring threads take what is adjacent in device memory.
uint fetched_row(uint fetch) {
  return A_ALONG_K != 0 ? fetch_slot(fetch) / OCTETS : fetch_slot(fetch) % TILE_M;
}

uint fetched_octet(uint fetch) {
  return A_ALONG_K != 0 ? fetch_slot(fetch) % OCTETS : fetch_slot(fetch) / TILE_M;
}
#endif

// A step past the last is not needed. Fetching whole octets again costs less than the branch.
void fetch_a(Tile tile, uint step_index) {
#if !A_OCTETS
  if (step_index > tile.last_step) return;
#endif
  step_index = min(step_index, tile.last_step);
  UNROLL for (uint i = 0u; i < A_FETCHES; ++i) {
    if (is_in_tile(i, A_TILE)) fetched_a[i] = load_a(rows[i], step_index, fetched_octet(i) * 8u);
  }
}

void share_a(uint step_index) {
  UNROLL for (uint i = 0u; i < A_FETCHES; ++i) {
    if (!is_in_tile(i, A_TILE)) continue;
    Octet parts = parts_of(fetched_a[i], HALF != 0, false);
    uint at = step_index % STAGES * STAGE + fetched_row(i) * ROW + fetched_octet(i);
    UNROLL for (uint part = 0u; part < PARTS; ++part) memory[at + part * OCTETS] =
        parts.quads[part];
  }
}

// From shared memory: all parts of the subgroup's matrix `m`.
void load_left(uint step_index, uint layer, uint m) {
  uint first = step_index % STAGES * STAGE + (own_corner().x + m * MATRIX_ROWS) * ROW +
               (layer * SLICES + own_slice()) * (MATRIX_DEPTH / 8);
  UNROLL for (uint part = 0u; part < PARTS; ++part) {
    coopMatLoad(layer_a[m][part], memory, first + part * OCTETS, ROW, ROW_MAJOR);
  }
}

// With one stage of B, what is used up is replaced at once: B by the next step's and, with two
// stages of A, A by the next layer's.
void multiply_layer(Tile tile, uint step_index, uint layer, bool has_next) {
  if (B_STAGES == 0) fetch_b(tile, step_index, layer);
  RightMatrix(Part) right[N_MATRICES * PARTS];
  UNROLL for (uint i = 0u; i < N_MATRICES * PARTS; ++i) {
    right[i] = right_matrix(tile, step_index, layer, i);
  }
  UNROLL for (uint m = 0u; m < M_MATRICES; ++m) {
#if STAGES == 1 || B_STAGES != 1
    load_left(step_index, layer, m);
    add_products(m, layer_a[m], right);
#else
    add_products(m, layer_a[m], right);
    if (layer + 1u < LAYERS) {
      load_left(step_index, layer + 1u, m);
    } else if (has_next) {
      load_left(step_index + 1u, 0u, m);
    }
#endif
  }
  if (B_STAGES == 1 && has_next) fetch_b(tile, step_index + 1u, layer);
}

void fetch_step(Tile tile, uint step_index) {
  fetch_a(tile, step_index);
#if B_STAGES > 0
  UNROLL for (uint layer = 0u; layer < LAYERS; ++layer) fetch_b(tile, step_index, layer);
#endif
}

// A step is a macro, since with one more level of calls NVIDIA's compiler leaves loops rolled, and
// the sums in memory. That is up to eight times slower.
#if B_STAGES != 1
// Every load has a whole step to arrive. A branch around them would cost more than the last step's
// needless ones.
#define TAKE_STEP(tile, step_index)                         \
  {                                                         \
    if (STAGES == 1) barrier();                             \
    take_b(step_index);                                     \
    share_a(step_index);                                    \
    barrier();                                              \
    fetch_step(tile, min(step_index + 1u, tile.last_step)); \
    multiply(tile, step_index, false);                      \
  }
#elif STAGES == 1
#define TAKE_STEP(tile, step_index)      \
  {                                      \
    barrier();                           \
    multiply(tile, step_index, true);    \
    barrier();                           \
    share_step(tile, (step_index) + 1u); \
  }
#else
#define TAKE_STEP(tile, step_index) multiply(tile, step_index, true)
#endif

// Passes a step's A on to shared memory, and fetches the next step's in its place.
void share_step(Tile tile, uint step_index) {
  share_a(step_index);
  fetch_a(tile, step_index + 1u);
}

#if B_STAGES == 0
void multiply(Tile tile, uint step_index, bool has_next) {
  KEEP_ROLLED for (uint i = 0u; i < LAYERS; ++i) multiply_layer(tile, step_index, i, has_next);
}
#elif STAGES == 1 || B_STAGES == 2
void multiply(Tile tile, uint step_index, bool has_next) {
  UNROLL for (uint i = 0u; i < LAYERS; ++i) multiply_layer(tile, step_index, i, has_next);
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
#endif

#if FIXED_TERMS
// All but the last of FIXED_STEPS, in powers of two. NVIDIA's compiler would not unroll a loop.
#define TAKE_1(i) TAKE_STEP(tile, i)
#define TAKE_2(i) TAKE_1(i) TAKE_1(i + 1u)
#define TAKE_4(i) TAKE_2(i) TAKE_2(i + 2u)
#define TAKE_8(i) TAKE_4(i) TAKE_4(i + 4u)
#define EARLY_STEPS (FIXED_STEPS - 1)
void take_fixed_steps(Tile tile) {
  // clang-format off
#if EARLY_STEPS & 16
  TAKE_8(0u) TAKE_8(8u)
#endif
#if EARLY_STEPS & 8
  TAKE_8((EARLY_STEPS & 16u))
#endif
#if EARLY_STEPS & 4
  TAKE_4((EARLY_STEPS & 24u))
#endif
#if EARLY_STEPS & 2
  TAKE_2((EARLY_STEPS & 28u))
#endif
#if EARLY_STEPS & 1
  TAKE_1((EARLY_STEPS & 30u))
#endif
  // clang-format on
}
#endif

// With one stage of B, the last step stands apart, so that no other asks whether one follows.
void multiply_all(Tile tile) {
  uint end = B_STAGES == 1 ? tile.last_step : tile.last_step + 1u;
#if B_STAGES == 1 && STAGES == 2
  barrier();
  UNROLL for (uint m = 0u; m < M_MATRICES; ++m) load_left(tile.first_step, 0u, m);
#endif
#if FIXED_TERMS
  take_fixed_steps(tile);
#elif SUMMATION == ONE_BLOCK
  KEEP_ROLLED for (uint i = tile.first_step; i < end; ++i) TAKE_STEP(tile, i);
#else
  SumMatrix totals[SUM_MATRICES] = sums;
  KEEP_ROLLED for (uint step_index = tile.first_step; step_index < end;) {
    uint block_end = min(last_of_block(tile, step_index) + 1u, end);
    KEEP_ROLLED for (; step_index < block_end; ++step_index) TAKE_STEP(tile, step_index);
    END_BLOCK(totals)
  }
  sums = totals;
#endif
#if B_STAGES == 1
  if (STAGES == 1) barrier();
  multiply(tile, tile.last_step, false);
#endif
}

void main() {
  Tile tile = own_tile();
  UNROLL for (uint i = 0u; i < A_FETCHES; ++i) rows[i] = row_in(tile, fetched_row(i));
  clear_sums();
  fetch_step(tile, tile.first_step);
  touch_addends(tile);
  if (B_STAGES == 1) share_step(tile, tile.first_step);
  multiply_all(tile);
  emit_sums(tile);
#if FINISHES_SPLITS
  finish_splits(tile);
#endif
}
