// Attention for a decoder's step. A workgroup has one query, so each key and value is used once:
// they stream past, and no tile is kept.
//
// A team of eight threads reads a key together, and its value. Each team has a softmax of its own,
// over every so many keys, and the teams are joined at the end.

#include "problem.glsl"
#include "softmax.glsl"

#include "output.glsl"

#include "inputs.glsl"

layout(local_size_x = THREADS) in;

const uint LANES = 8u;
const uint CHUNK = 4u * LANES;
const uint TEAMS = THREADS / LANES;
const uint OWN_KEYS = TILE_KEYS / TEAMS;
const uint DEPTH_CHUNKS = (DEPTH + CHUNK - 1u) / CHUNK;
const uint CHUNKS = TILE_COLUMNS / CHUNK;

shared float parts[TILE_KEYS * LANES];  // Of the products, and at last each team's peak and total.
shared vec4 by_thread[THREADS];
shared vec4 by_squad[LANES * LANES];

uint lane = gl_LocalInvocationIndex % LANES;
uint team = gl_LocalInvocationIndex / LANES;

uvec4 fetched_keys[OWN_KEYS * DEPTH_CHUNKS];
uvec4 fetched_values[OWN_KEYS * CHUNKS];
vec4 query[DEPTH_CHUNKS];
float peak = -INFINITY;
float total = 0.0;
vec4 sums[CHUNKS];

void fetch_keys(Share share, uint first_key) {
  UNROLL for (uint i = 0u; i < OWN_KEYS * DEPTH_CHUNKS; ++i) {
    fetched_keys[i] = READ_KEY(share, first_key + team + i / DEPTH_CHUNKS * TEAMS,
                               i % DEPTH_CHUNKS * CHUNK + 4u * lane);
  }
}

void fetch_values(Share share, uint first_key) {
  UNROLL for (uint i = 0u; i < OWN_KEYS * CHUNKS; ++i) {
    fetched_values[i] = READ_VALUE(share, first_key + team + i / CHUNKS * TEAMS,
                                   share.first_column + i % CHUNKS * CHUNK + 4u * lane);
  }
}

void share_products() {
  UNROLL for (uint k = 0u; k < OWN_KEYS; ++k) {
    precise vec4 products = vec4(0.0);
    UNROLL for (uint i = 0u; i < DEPTH_CHUNKS; ++i) {
      products = fma(query[i], floats_of(fetched_keys[k * DEPTH_CHUNKS + i], KEY_HALF), products);
    }
    precise float part = (products.x + products.y) + (products.z + products.w);
    parts[k * THREADS + gl_LocalInvocationIndex] = part;
  }
}

void mix_values(Share share, uint first_key) {
  uvec3 rows = mask_rows(share, share.first_query);
  float earlier = peak;
  float scores[OWN_KEYS];
  UNROLL for (uint k = 0u; k < OWN_KEYS; ++k) {
    precise float product = 0.0;
    ALWAYS_UNROLL for (uint i = 0u; i < LANES; ++i) product +=
        parts[k * THREADS + team * LANES + i];
    scores[k] = score_of(product, rows, first_key + team + k * TEAMS, true, peak);
  }
  precise float own_total = 0.0;
  precise vec4 own[CHUNKS];
  UNROLL for (uint i = 0u; i < CHUNKS; ++i) own[i] = vec4(0.0);
  UNROLL for (uint k = 0u; k < OWN_KEYS; ++k) {
    float weight = weight_of(scores[k], centre_of(peak), 0.0);
    own_total += weight;
    UNROLL for (uint i = 0u; i < CHUNKS; ++i) {
      own[i] =
          fma(vec4(guarded(weight)), floats_of(fetched_values[k * CHUNKS + i], KEY_HALF), own[i]);
    }
  }
  float factor = shrinkage(earlier, peak);
  own_total = fma(total, factor, own_total);
  total = own_total;
  UNROLL for (uint i = 0u; i < CHUNKS; ++i) {
    own[i] = fma(sums[i], vec4(factor), own[i]);
    sums[i] = own[i];
  }
}

// The first team gets the sum over all teams, by way of eight squads of them.
vec4 over_teams(vec4 own) {
  by_thread[gl_LocalInvocationIndex] = own;
  barrier();
  precise vec4 sum = vec4(0.0);
  if (team < LANES) {
    UNROLL for (uint i = 0u; i < THREADS; i += LANES * LANES) {
      sum += by_thread[i + gl_LocalInvocationIndex];
    }
    by_squad[gl_LocalInvocationIndex] = sum;
  }
  barrier();
  if (team == 0u) {
    UNROLL for (uint squad = 1u; squad < LANES; ++squad) sum += by_squad[squad * LANES + lane];
  }
  return sum;
}

void main() {
  Share share = own_share();
  fetch_keys(share, share.first_key);
  fetch_values(share, share.first_key);
  UNROLL for (uint i = 0u; i < DEPTH_CHUNKS; ++i) {
    query[i] = floats_of(READ_QUERY(share, share.first_query, i * CHUNK + 4u * lane), HALF);
  }
  UNROLL for (uint i = 0u; i < CHUNKS; ++i) sums[i] = vec4(0.0);

  KEEP_ROLLED for (uint key = share.first_key; key < share.end_key; key += TILE_KEYS) {
    share_products();
    fetch_keys(share, key + TILE_KEYS);
    barrier();
    mix_values(share, key);
    fetch_values(share, key + TILE_KEYS);
    barrier();
  }

  if (lane == 0u) parts[team] = peak;
  barrier();
  float highest = peak;
  UNROLL for (uint i = 0u; i < TEAMS; ++i) highest = higher(highest, parts[i]);
  float factor = shrinkage(peak, highest);
  precise float own_total = total * factor;
  float whole = over_teams(vec4(own_total)).x;
  UNROLL for (uint i = 0u; i < CHUNKS; ++i) {
    precise vec4 own = sums[i] * factor;
    vec4 sum = over_teams(own);
    if (team == 0u) {
      emit(share.result_start, share.first_query, share.first_column + i * CHUNK + 4u * lane, sum,
           highest, whole);
    }
  }
}
