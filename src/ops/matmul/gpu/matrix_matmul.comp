// A batch of products on matrix units: the loaders for matrix_loop.glsl. B passes through shared
// memory too, in lines that run as they do in device memory.

#include "operands.glsl"

#include "../../gemm/gpu/epilogue.glsl"

#include "tiles.glsl"

#include "../../gemm/gpu/matrix_grid.glsl"
#include "../../gemm/gpu/matrix_octets.glsl"

#define OUTPUT_ALONG_N 1
#define B_STAGES 2
#define FIXED_TERMS 0
#define FINISHES_SPLITS 0
#define A_OCTETS 1

READS(5, uvec4, a_quads);
READS(7, uvec4, b_quads);

// Whether every line of an operand is whole octets, which one load each can fetch.
SIZED bool A_HAS_OCTETS =
    A_ALONG_K != 0 && (K | A_LEADING | A_OUTER_STRIDE | A_INNER_STRIDE) % 8u == 0u;
SIZED bool B_HAS_OCTETS =
    ((B_ALONG_K != 0 ? K : N) | B_LEADING | B_OUTER_STRIDE | B_INNER_STRIDE) % 8u == 0u;

// Of eight elements, `stride` apart, those past the first `count` are zero.
#define DEFINE_GATHER(name, words, quads_of, IS_HALF, HAS_OCTETS)                                  \
  Octet name(uint first, uint stride, int count) {                                                 \
    Octet octet = empty_octet();                                                                   \
    if (!HAS_OCTETS) {                                                                             \
      UNROLL for (int i = 0; i < 8; ++i) {                                                         \
        uint at = first + i * stride;                                                              \
        if (i < count)                                                                             \
          set_element(octet, IS_HALF != 0, i, IS_HALF != 0 ? HALF_BITS(words, at) : words.at[at]); \
      }                                                                                            \
    } else if (count > 0) {                                                                        \
      octet.quads[0] = quads_of.at[first / (IS_HALF != 0 ? 8u : 4u)];                              \
      if (IS_HALF == 0) octet.quads[PARTS - 1] = quads_of.at[first / 4u + 1u];                     \
    }                                                                                              \
    return octet;                                                                                  \
  }
DEFINE_GATHER(gather_a, a, a_quads, HALF, A_HAS_OCTETS)
DEFINE_GATHER(gather_b, b, b_quads, B_HALF, B_HAS_OCTETS)

// How many terms there are from this one on.
int terms_from(uint term) {
  return IS_MULTIPLE(K, DEPTH) ? 8 : int(K - term);
}

Octet load_a(Row row, uint step_index, uint term) {
  uint stride = A_ALONG_K != 0 ? 1u : A_LEADING;
  term += step_index * DEPTH;
  return gather_a(row + term * stride, stride, terms_from(term));
}

uvec2 nearest_output(Tile tile, uvec2 place) {
  if (!IS_MULTIPLE(M, TILE_M)) place.x = min(place.x, M - tile.first_row - 1u);
  if (!IS_MULTIPLE(N, TILE_N)) place.y = min(place.y, N - tile.first_column - UNIT);
  return place;
}

float touch_at(Tile tile, uvec2 place) {
  return touch(0u, tile.first_column + place.y);
}

// A line of shared memory has its octets part by part, and is an odd number of them long, which
// staggers the lines over the banks.
const uint B_LINES = B_ALONG_K != 0 ? TILE_N : DEPTH;
const uint B_LINE_OCTETS = (B_ALONG_K != 0 ? DEPTH : TILE_N) / 8;
const uint B_LINE = PARTS * B_LINE_OCTETS | 1u;
const uint B_STAGE = B_LINES * B_LINE;

#include "../../gemm/gpu/matrix_loop.glsl"

const uint B_TILE = B_LINES * B_LINE_OCTETS;
const uint B_FETCHES = (B_TILE + THREADS - 1u) / THREADS;

Octet fetched_b[B_FETCHES];

Octet load_b(Tile tile, uint step_index, uint line, uint along) {
  uint term = step_index * DEPTH + (B_ALONG_K != 0 ? along : line);
  uint column = tile.first_column + (B_ALONG_K != 0 ? line : along);
#if B_ALONG_K
  return gather_b(column_start(tile.matrices, min(column, N - 1u)) + term, 1u, terms_from(term));
#else
  int columns = IS_MULTIPLE(N, TILE_N) ? 8 : int(N - column);
  return gather_b(column_start(tile.matrices, column) + term * B_LEADING, 1u,
                  terms_from(term) > 0 ? columns : 0);
#endif
}

// The whole step comes with its first layer.
void fetch_b(Tile tile, uint step_index, uint layer) {
  if (layer != 0u) return;
  UNROLL for (uint i = 0u; i < B_FETCHES; ++i) {
    if (!is_in_tile(i, B_TILE)) continue;
    fetched_b[i] =
        load_b(tile, step_index, fetch_slot(i) / B_LINE_OCTETS, fetch_slot(i) % B_LINE_OCTETS * 8u);
  }
}

void take_b(uint step_index) {
  UNROLL for (uint i = 0u; i < B_FETCHES; ++i) {
    if (!is_in_tile(i, B_TILE)) continue;
    Octet parts = parts_of(fetched_b[i], B_HALF != 0, true);
    uint at = step_index % STAGES * STAGE + A_STAGE + fetch_slot(i) / B_LINE_OCTETS * B_LINE +
              fetch_slot(i) % B_LINE_OCTETS;
    UNROLL for (uint part = 0u; part < PARTS; ++part) {
      memory[at + part * B_LINE_OCTETS] = parts.quads[part];
    }
  }
}

RightMatrix(Part) right_matrix(Tile tile, uint step_index, uint layer, uint matrix) {
  uint term = (layer * SLICES + own_slice()) * MATRIX_DEPTH;
  uint column = own_corner().y + matrix / PARTS * MATRIX_COLUMNS;
  uint first = step_index % STAGES * STAGE + A_STAGE + matrix % PARTS * B_LINE_OCTETS;
  RightMatrix(Part) right;
#if B_ALONG_K
  coopMatLoad(right, memory, first + column * B_LINE + term / 8u, B_LINE, COLUMN_MAJOR);
#else
  coopMatLoad(right, memory, first + term * B_LINE + column / 8u, B_LINE, ROW_MAJOR);
#endif
  return right;
}
