// Attention on matrix units, with float16 operands or with float32 ones in two bfloat16 parts. Of
// the four products of such parts, three are summed.
//
// Each subgroup keeps BANDS slabs of queries in registers, with their output sums. The keys and the
// values pass through STAGES buffers of shared memory, a tile at a time, while the next tile is
// being fetched. Their unit is an octet: eight 16-bit parts.

#include "problem.glsl"
#include "softmax.glsl"

#include "output.glsl"

#include "inputs.glsl"
#include "slabs.glsl"

CONSTANTS(matrix_attention){STAGES};

layout(local_size_x = THREADS) in;

const uint BANDS = TILE_QUERIES / SLAB / (THREADS / SUBGROUP_THREADS);
const uint OWN_QUERIES = BANDS * SLAB_ROWS;
const uint DEPTH_SLABS = (DEPTH + SLAB - 1u) / SLAB;
const uint KEY_SLABS = TILE_KEYS / SLAB;
const uint COLUMN_SLABS = TILE_COLUMNS / SLAB;

// The matrices of a slab.
const uint SUMS = DOWN * ACROSS;
const uint LEFTS = PARTS * DOWN * DEEP;

// A row of shared memory has a key's octets part by part, and then its value's. One more staggers
// the rows over the banks.
const uint KEY_OCTETS = 2u * DEPTH_SLABS;
const uint VALUE_OCTETS = 2u * COLUMN_SLABS;
const uint PITCH = PARTS * (KEY_OCTETS + VALUE_OCTETS) + 1u;
const uint STAGE = TILE_KEYS * PITCH;
shared uvec4 tiles[STAGES * STAGE];

const uint KEY_FETCHES = (TILE_KEYS * KEY_OCTETS + THREADS - 1u) / THREADS;
const uint VALUE_FETCHES = (TILE_KEYS * VALUE_OCTETS + THREADS - 1u) / THREADS;

// Weights are scaled up by this power of two, so that small ones are not subnormal in float16.
const float WEIGHT_EXPONENT = PARTS == 1 ? 14.0 : 0.0;

uint thread = gl_SubgroupID * SUBGROUP_THREADS + gl_SubgroupInvocationID;

uvec4 fetched[(KEY_FETCHES + VALUE_FETCHES) * PARTS];
LeftMatrix(Part) own_queries[DEPTH_SLABS * BANDS * LEFTS];
LeftMatrix(Part) weights[KEY_SLABS * BANDS * LEFTS];
SumMatrix products[KEY_SLABS * BANDS * SUMS];
SumMatrix sums[COLUMN_SLABS * BANDS * SUMS];
vec4 scores[KEY_SLABS * OWN_QUERIES];
float peaks[OWN_QUERIES];
float totals[OWN_QUERIES];  // Of this thread's columns of weights.
SumMatrix factors[BANDS * SUMS];

uint own_query(Share share, uint number) {
  return share.first_query + gl_SubgroupID * (BANDS * SLAB) + team + number * TEAMS;
}

// The thread's fetch of that number: a key in the tile, and an octet of it or of its value.
uvec2 fetched_place(uint fetch) {
  uint octets = fetch < KEY_FETCHES ? KEY_OCTETS : VALUE_OCTETS;
  uint earlier = (fetch < KEY_FETCHES ? fetch : fetch - KEY_FETCHES) * THREADS;
  if (THREADS % octets == 0u) return uvec2(earlier / octets + thread / octets, thread % octets);
  return uvec2((earlier + thread) / octets, (earlier + thread) % octets);
}

bool is_fetched(uint fetch) {
  uint octets = fetch < KEY_FETCHES ? KEY_OCTETS : VALUE_OCTETS;
  return TILE_KEYS * octets % THREADS == 0u || fetched_place(fetch).x < TILE_KEYS;
}

void fetch_tile(Share share, uint first_key) {
  UNROLL for (uint i = 0u; i < (KEY_FETCHES + VALUE_FETCHES) * PARTS; ++i) {
    uvec2 place = fetched_place(i / PARTS);
    uint key = first_key + place.x;
    uint column = place.y * 8u + i % PARTS * 4u;
    if (i / PARTS < KEY_FETCHES) {
      fetched[i] = READ_KEY(share, key, column);
    } else {
      fetched[i] = READ_VALUE(share, key, share.first_column + column);
    }
  }
}

void share_tile(uint stage) {
  UNROLL for (uint i = 0u; i < KEY_FETCHES + VALUE_FETCHES; ++i) {
    if (!is_fetched(i)) continue;
    uvec2 place = fetched_place(i);
    uint at = stage + place.x * PITCH + place.y + (i < KEY_FETCHES ? 0u : PARTS * KEY_OCTETS);
#if PARTS == 1
    tiles[at] = fetched[i];
#else
    uvec4 high;
    uvec4 low;
    ALWAYS_UNROLL for (uint j = 0u; j < 4u; ++j) {
      uvec4 quad = fetched[2u * i + j / 2u];
      uvec2 words = parts_of(uintBitsToFloat(j % 2u == 0u ? quad.xy : quad.zw));
      high[j] = words.x;
      low[j] = words.y;
    }
    tiles[at] = high;
    tiles[at + (i < KEY_FETCHES ? KEY_OCTETS : VALUE_OCTETS)] = low;
#endif
  }
}

// Adds to a column of slabs, one for each band, those of `lefts` times the slab of shared memory at
// `first`. Its parts are so many octets apart. The small products come first.
#define MULTIPLY(results, column, lefts, depth, first, part_octets, is_transposed)             \
  UNROLL for (uint m = 0u; m < DEEP * ACROSS; ++m) {                                           \
    uvec2 corner = uvec2(m / ACROSS * MATRIX_DEPTH, m % ACROSS * MATRIX_COLUMNS);              \
    uint at = (first) + (is_transposed ? corner.y * PITCH + corner.x / 8u                      \
                                       : corner.x * PITCH + corner.y / 8u);                    \
    RightMatrix(Part) rights[PARTS];                                                           \
    ALWAYS_UNROLL for (uint part = 0u; part < PARTS; ++part) {                                 \
      coopMatLoad(rights[part], tiles, at + part * part_octets, PITCH,                         \
                  is_transposed ? COLUMN_MAJOR : ROW_MAJOR);                                   \
    }                                                                                          \
    UNROLL for (uint n = 0u; n < (2u * PARTS - 1u) * BANDS * DOWN; ++n) {                      \
      uint term = 2u * PARTS - 2u - n / (BANDS * DOWN);                                        \
      uint band = n / DOWN % BANDS;                                                            \
      uint sum = ((column) * BANDS + band) * SUMS + n % DOWN * ACROSS + m % ACROSS;            \
      uint left = ((depth) * BANDS + band) * LEFTS + (term / 2u * DOWN + n % DOWN) * DEEP;     \
      results[sum] = coopMatMulAdd(lefts[left + m / ACROSS], rights[term % 2u], results[sum]); \
    }                                                                                          \
  }

void multiply_keys(uint stage) {
  UNROLL for (uint i = 0u; i < KEY_SLABS * BANDS * SUMS; ++i) products[i] = SumMatrix(0.0);
  UNROLL for (uint d = 0u; d < DEPTH_SLABS; ++d) {
    UNROLL for (uint k = 0u; k < KEY_SLABS; ++k) {
      MULTIPLY(products, k, own_queries, d, stage + k * SLAB * PITCH + 2u * d, KEY_OCTETS, true)
    }
  }
  UNROLL for (uint slab = 0u; slab < KEY_SLABS * BANDS; ++slab) {
    UNROLL for (uint i = 0u; i < SUMS; ++i) slab_sums[i] = products[slab * SUMS + i];
    sums_to_rows();
    UNROLL for (uint i = 0u; i < SLAB_ROWS; ++i) scores[slab * SLAB_ROWS + i] = slab_rows[i];
  }
}

void find_peaks(Share share, uint first_key, bool may_pass_end) {
  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
    uvec3 rows = mask_rows(share, own_query(share, q));
    UNROLL for (uint k = 0u; k < KEY_SLABS; ++k) {
      UNROLL for (uint i = 0u; i < 4u; ++i) {
        uint key = first_key + 2u * lane + k * SLAB + i / 2u * 8u + i % 2u;
        scores[k * OWN_QUERIES + q][i] =
            score_of(scores[k * OWN_QUERIES + q][i], rows, key, may_pass_end, peaks[q]);
      }
    }
  }
}

void find_weights(float earlier[OWN_QUERIES]) {
  UNROLL for (uint band = 0u; band < BANDS; ++band) {
    precise float own_totals[SLAB_ROWS];
    UNROLL for (uint row = 0u; row < SLAB_ROWS; ++row) {
      uint q = band * SLAB_ROWS + row;
      peaks[q] = higher(peaks[q], subgroupShuffleXor(peaks[q], 1u));
      peaks[q] = higher(peaks[q], subgroupShuffleXor(peaks[q], 2u));
      slab_rows[row] = vec4(shrinkage(earlier[q], peaks[q]));
      precise float shrunk = totals[q] * slab_rows[row].x;
      totals[q] = shrunk;
      own_totals[row] = 0.0;
    }
    rows_to_sums();
    UNROLL for (uint i = 0u; i < SUMS; ++i) factors[band * SUMS + i] = slab_sums[i];

    UNROLL for (uint k = 0u; k < KEY_SLABS; ++k) {
      UNROLL for (uint row = 0u; row < SLAB_ROWS; ++row) {
        uint q = band * SLAB_ROWS + row;
        UNROLL for (uint i = 0u; i < 4u; ++i) {
          float weight =
              weight_of(scores[k * OWN_QUERIES + q][i], centre_of(peaks[q]), WEIGHT_EXPONENT);
          own_totals[row] += weight;
          slab_rows[row][i] = guarded(weight);
        }
      }
      rows_to_left();
      UNROLL for (uint i = 0u; i < LEFTS; ++i) {
        weights[(k * BANDS + band) * LEFTS + i] = slab_left[i];
      }
    }
    UNROLL for (uint row = 0u; row < SLAB_ROWS; ++row) {
      precise float total = totals[band * SLAB_ROWS + row] + own_totals[row];
      totals[band * SLAB_ROWS + row] = total;
    }
  }
}

// Matrix units truncate as they add, which only float16's contract allows over many keys. So with
// two parts, each tile is summed from zero.
void mix_values(uint stage) {
  UNROLL for (uint c = 0u; c < COLUMN_SLABS; ++c) {
    SumMatrix own[BANDS * SUMS];
    UNROLL for (uint i = 0u; i < BANDS * SUMS; ++i) {
      own[i] = PARTS == 1 ? sums[c * BANDS * SUMS + i] * factors[i] : SumMatrix(0.0);
    }
    UNROLL for (uint k = 0u; k < KEY_SLABS; ++k){
        MULTIPLY(own, 0u, weights, k, stage + k * SLAB * PITCH + PARTS * KEY_OCTETS + 2u * c,
                 VALUE_OCTETS, false)} UNROLL for (uint i = 0u; i < BANDS * SUMS; ++i) {
      uint sum = c * BANDS * SUMS + i;
#if PARTS == 2
      ALWAYS_UNROLL for (int j = 0; j < own[i].length(); ++j) {
        precise float total = fma(sums[sum][j], factors[i][j], own[i][j]);
        own[i][j] = total;
      }
#endif
      sums[sum] = own[i];
    }
  }
}

void load_queries(Share share) {
  UNROLL for (uint slab = 0u; slab < DEPTH_SLABS * BANDS; ++slab) {
    uint column = slab / BANDS * SLAB + traded_column();
    UNROLL for (uint row = 0u; row < SLAB_ROWS; ++row) {
      uint query = own_query(share, slab % BANDS * SLAB_ROWS + row);
      slab_rows[row] = traded(floats_of(READ_QUERY(share, query, column), HALF));
    }
    rows_to_left();
    UNROLL for (uint i = 0u; i < LEFTS; ++i) own_queries[slab * LEFTS + i] = slab_left[i];
  }
}

void emit_sums(Share share) {
  vec4 quads[COLUMN_SLABS * OWN_QUERIES];
  UNROLL for (uint slab = 0u; slab < COLUMN_SLABS * BANDS; ++slab) {
    UNROLL for (uint i = 0u; i < SUMS; ++i) slab_sums[i] = sums[slab * SUMS + i];
    sums_to_rows();
    UNROLL for (uint i = 0u; i < SLAB_ROWS; ++i) quads[slab * SLAB_ROWS + i] = traded(slab_rows[i]);
  }
  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
    precise float total = totals[q] + subgroupShuffleXor(totals[q], 1u);
    total += subgroupShuffleXor(total, 2u);
    if (own_query(share, q) >= QUERIES) continue;
    UNROLL for (uint c = 0u; c < COLUMN_SLABS; ++c) {
      emit(share.result_start, own_query(share, q), share.first_column + c * SLAB + traded_column(),
           quads[c * OWN_QUERIES + q], peaks[q], total);
    }
  }
}

void main() {
  Share share = own_share();
  fetch_tile(share, share.first_key);
  load_queries(share);
  UNROLL for (uint i = 0u; i < COLUMN_SLABS * BANDS * SUMS; ++i) sums[i] = SumMatrix(0.0);
  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
    peaks[q] = -INFINITY;
    totals[q] = 0.0;
  }

  // A subgroup that is past the last query only helps to fetch. But on lavapipe, all the workgroup
  // must reach the barriers that guard the strips.
  bool has_queries =
      IN_REGISTERS == 0 || share.first_query + gl_SubgroupID * (BANDS * SLAB) < QUERIES;
  uint stage = 0u;
  KEEP_ROLLED for (uint key = share.first_key; key < share.end_key; key += TILE_KEYS) {
    if (STAGES == 1) barrier();
    share_tile(stage);
    barrier();
    fetch_tile(share, key + TILE_KEYS);
    if (has_queries) {
      multiply_keys(stage);
      float earlier[OWN_QUERIES] = peaks;
      if (IS_MULTIPLE(KEYS, TILE_KEYS) || key + TILE_KEYS <= KEYS) {
        find_peaks(share, key, false);
      } else {
        find_peaks(share, key, true);
      }
      find_weights(earlier);
      mix_values(stage);
    }
    stage = (STAGES - 1u) * STAGE - stage;
  }
  if (has_queries) emit_sums(share);
}
