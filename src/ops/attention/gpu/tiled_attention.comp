// Attention without matrix units or subgroups. A workgroup passes its keys by a tile at a time.
//
// A team of eight threads has a few of the queries. Each thread takes an eighth of their scores,
// and later an eighth of their output columns. Queries, keys and values go through shared memory in
// chunks of 32 columns, each while the next is being fetched, so a head may be of any size.

#include "problem.glsl"
#include "softmax.glsl"

#include "output.glsl"

#include "inputs.glsl"

#include "../../gemm/gpu/summation.glsl"

CONSTANTS(tiled_attention){
    SUMMATION,
    IS_LEAN,  // Threads have few registers, which the early loads of an unrolled loop would
              // overfill.
};

#if IS_LEAN
#define BY_QUADS KEEP_ROLLED
#else
#define BY_QUADS UNROLL
#endif

layout(local_size_x = THREADS) in;

const uint LANES = 8u;
const uint CHUNK = 4u * LANES;
const uint TEAMS = THREADS / LANES;
const uint OWN_QUERIES = TILE_QUERIES / TEAMS;
const uint OWN_KEYS = TILE_KEYS / LANES;
const uint CHUNKS = TILE_COLUMNS / CHUNK;
const uint KEY_FETCHES = TILE_KEYS / TEAMS;

// One more quad staggers the rows over the banks.
const uint QUERY_PITCH = TILE_KEYS / 4u + 1u;
const uint KEY_PITCH = LANES + 1u;
shared vec4 by_query[TILE_QUERIES * QUERY_PITCH];  // A chunk of the queries, and then the weights.
shared vec4 by_key[TILE_KEYS * KEY_PITCH];         // A chunk of the keys or of the values.
shared float by_lane[TILE_QUERIES * LANES];

uint lane = gl_LocalInvocationIndex % LANES;
uint team = gl_LocalInvocationIndex / LANES;

uvec4 fetched_queries[OWN_QUERIES];
uvec4 fetched_keys[KEY_FETCHES];
float scores[OWN_QUERIES * OWN_KEYS];
float peaks[OWN_QUERIES];
// What is not yet in these totals waits in the sums.
float weight_totals[OWN_QUERIES];
float weight_sums[OWN_QUERIES];
vec4 totals[OWN_QUERIES * CHUNKS];
vec4 sums[OWN_QUERIES * CHUNKS];

// In the tile.
uint own_query(uint number) {
  return team + number * TEAMS;
}

void fetch_factors(Share share, uint first_key, uint first_column) {
  uint column = first_column + 4u * lane;
  UNROLL for (uint i = 0u; i < OWN_QUERIES; ++i) {
    fetched_queries[i] = READ_QUERY(share, share.first_query + own_query(i), column);
  }
  UNROLL for (uint i = 0u; i < KEY_FETCHES; ++i) {
    fetched_keys[i] = READ_KEY(share, first_key + team + i * TEAMS, column);
  }
}

void fetch_values(Share share, uint first_key, uint chunk) {
  uint column = share.first_column + chunk * CHUNK + 4u * lane;
  UNROLL for (uint i = 0u; i < KEY_FETCHES; ++i) {
    fetched_keys[i] = READ_VALUE(share, first_key + team + i * TEAMS, column);
  }
}

void share_keys() {
  UNROLL for (uint i = 0u; i < KEY_FETCHES; ++i) {
    by_key[(team + i * TEAMS) * KEY_PITCH + lane] = floats_of(fetched_keys[i], KEY_HALF);
  }
}

// A large head's chunks are summed apart, so that no chain of additions is long.
void multiply_chunk() {
  const bool IS_APART = DEPTH > 4 * CHUNK;
  precise float own[OWN_QUERIES * OWN_KEYS];
  UNROLL for (uint i = 0u; i < OWN_QUERIES * OWN_KEYS; ++i) own[i] = IS_APART ? 0.0 : scores[i];
  BY_QUADS for (uint quad = 0u; quad < min(LANES, (DEPTH + 3u) / 4u); ++quad) {
    vec4 rows[OWN_QUERIES];
    UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
      rows[q] = by_query[own_query(q) * QUERY_PITCH + quad];
    }
    UNROLL for (uint k = 0u; k < OWN_KEYS; ++k) {
      vec4 key = by_key[(lane + k * LANES) * KEY_PITCH + quad];
      ALWAYS_UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
        uint i = q * OWN_KEYS + k;
        own[i] = fma(rows[q].y, key.y, fma(rows[q].x, key.x, own[i]));
        own[i] = fma(rows[q].w, key.w, fma(rows[q].z, key.z, own[i]));
      }
    }
  }
  UNROLL for (uint i = 0u; i < OWN_QUERIES * OWN_KEYS; ++i) {
    scores[i] = IS_APART ? scores[i] + own[i] : own[i];
  }
}

void find_peaks(Share share, uint first_key) {
  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
    uvec3 rows = mask_rows(share, share.first_query + own_query(q));
    float peak = peaks[q];
    UNROLL for (uint k = 0u; k < OWN_KEYS; ++k) {
      uint i = q * OWN_KEYS + k;
      scores[i] = score_of(scores[i], rows, first_key + lane + k * LANES,
                           !IS_MULTIPLE(KEYS, TILE_KEYS), peak);
    }
    by_lane[own_query(q) * LANES + lane] = peak;
  }
}

void share_weights() {
  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
    float peak = peaks[q];
    UNROLL for (uint i = 0u; i < LANES; ++i) peak = higher(peak, by_lane[own_query(q) * LANES + i]);
    float factor = shrinkage(peaks[q], peak);
    peaks[q] = peak;
    precise float total = weight_totals[q] * factor;
    precise float sum = SUMMATION == COMPENSATED ? weight_sums[q] * factor : 0.0;
    UNROLL for (uint k = 0u; k < OWN_KEYS; k += 4u) {
      vec4 weights;
      ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
        float weight = weight_of(scores[q * OWN_KEYS + k + i], centre_of(peak), 0.0);
        sum += weight;
        weights[i] = guarded(weight);
      }
      by_query[own_query(q) * QUERY_PITCH + k / 4u * LANES + lane] = weights;
    }
    end_block(total, sum, SUMMATION);
    weight_totals[q] = total;
    weight_sums[q] = sum;
    UNROLL for (uint i = q * CHUNKS; i < (q + 1u) * CHUNKS; ++i) {
      precise vec4 shrunk[2] = {totals[i] * factor, sums[i] * factor};
      totals[i] = shrunk[0];
      sums[i] = SUMMATION == COMPENSATED ? shrunk[1] : vec4(0.0);
    }
  }
}

// A quad of weights is of the four keys that one thread had, which lie LANES apart.
void mix_chunk(uint chunk) {
  precise vec4 own[OWN_QUERIES];
  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) own[q] = sums[q * CHUNKS + chunk];
  BY_QUADS for (uint quad = 0u; quad < TILE_KEYS / 4u; ++quad) {
    vec4 rows[4];
    ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
      rows[i] = by_key[(quad / LANES * CHUNK + quad % LANES + i * LANES) * KEY_PITCH + lane];
    }
    UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
      vec4 weights = by_query[own_query(q) * QUERY_PITCH + quad];
      own[q] = fma(weights.yyyy, rows[1], fma(weights.xxxx, rows[0], own[q]));
      own[q] = fma(weights.wwww, rows[3], fma(weights.zzzz, rows[2], own[q]));
    }
  }
  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
    precise vec4 total = totals[q * CHUNKS + chunk];
    end_block(total, own[q], SUMMATION);
    totals[q * CHUNKS + chunk] = total;
    sums[q * CHUNKS + chunk] = own[q];
  }
}

void main() {
  Share share = own_share();
  fetch_factors(share, share.first_key, 0u);
  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
    peaks[q] = -INFINITY;
    weight_totals[q] = weight_sums[q] = 0.0;
  }
  UNROLL for (uint i = 0u; i < OWN_QUERIES * CHUNKS; ++i) totals[i] = sums[i] = vec4(0.0);

  KEEP_ROLLED for (uint key = share.first_key; key < share.end_key; key += TILE_KEYS) {
    UNROLL for (uint i = 0u; i < OWN_QUERIES * OWN_KEYS; ++i) scores[i] = 0.0;
    KEEP_ROLLED for (uint column = 0u; column < DEPTH; column += CHUNK) {
      barrier();
      UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
        by_query[own_query(q) * QUERY_PITCH + lane] = floats_of(fetched_queries[q], HALF);
      }
      share_keys();
      barrier();
      if (column + CHUNK < DEPTH) {
        fetch_factors(share, key, column + CHUNK);
      } else {
        fetch_values(share, key, 0u);
      }
      multiply_chunk();
    }
    find_peaks(share, key);
    UNROLL for (uint chunk = 0u; chunk < CHUNKS; ++chunk) {
      barrier();
      if (chunk == 0u) share_weights();
      share_keys();
      barrier();
      if (chunk + 1u < CHUNKS) {
        fetch_values(share, key, chunk + 1u);
      } else {
        fetch_factors(share, key + TILE_KEYS, 0u);
      }
      mix_chunk(chunk);
    }
  }

  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
    by_lane[own_query(q) * LANES + lane] = weight_totals[q];
  }
  barrier();
  UNROLL for (uint q = 0u; q < OWN_QUERIES; ++q) {
    precise float total = 0.0;
    UNROLL for (uint i = 0u; i < LANES; ++i) total += by_lane[own_query(q) * LANES + i];
    UNROLL for (uint chunk = 0u; chunk < CHUNKS; ++chunk) {
      emit(share.result_start, share.first_query + own_query(q),
           share.first_column + chunk * CHUNK + 4u * lane, totals[q * CHUNKS + chunk], peaks[q],
           total);
    }
  }
}
