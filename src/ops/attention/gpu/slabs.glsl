// Moves numbers between threads and cooperative matrices, in slabs of 16 x 16.
//
// A team of four threads has every TEAMS-th row of a slab. In each, thread t has the columns 2t,
// 2t + 1, 2t + 8 and 2t + 9. That is how NVIDIA's matrices are held, so with IN_REGISTERS nothing
// moves. Otherwise the layout is the driver's secret, and a slab passes through shared memory.

#extension GL_EXT_spirv_intrinsics : require

#include "../../gemm/gpu/matrix_parts.glsl"

CONSTANTS(slabs){IN_REGISTERS};

const uint SLAB = 16u;
const uint TEAMS = SUBGROUP_THREADS / 4u;
const uint SLAB_ROWS = SLAB / TEAMS;  // A thread's.

// A slab's matrices along each axis of a product.
const uint DOWN = SLAB / MATRIX_ROWS;
const uint ACROSS = SLAB / MATRIX_COLUMNS;
const uint DEEP = SLAB / MATRIX_DEPTH;

uint lane = gl_SubgroupInvocationID % 4u;
uint team = gl_SubgroupInvocationID / 4u;

// What the functions below take and give.
vec4 slab_rows[SLAB_ROWS];
SumMatrix slab_sums[DOWN * ACROSS];
LeftMatrix(Part) slab_left[PARTS * DOWN * DEEP];

// Two numbers' parts, as a word for each. Rounding the high part halves the low one, whose square
// is lost.
uvec2 parts_of(vec2 pair) {
#if PARTS == 1
  return uvec2(packFloat2x16(f16vec2(pair)));
#else
  precise vec2 high = rounded_high_part(pair);
  return uvec2(pack_bfloat16(high), pack_bfloat16(low_part(pair, high)));
#endif
}

// Trades with a neighbour, between a thread's columns of a row and four that lie side by side.
vec4 traded(vec4 own) {
  vec2 got = subgroupShuffleXor(lane % 2u == 0u ? own.zw : own.xy, 1u);
  return lane % 2u == 0u ? vec4(own.xy, got) : vec4(got, own.zw);
}

// The first of those four.
uint traded_column() {
  return lane % 2u * 8u + lane / 2u * 4u;
}

#if IN_REGISTERS

void sums_to_rows() {
  ALWAYS_UNROLL for (uint i = 0u; i < 8u; ++i) {
    slab_rows[i / 4u][i % 4u] = slab_sums[0][i];
  }
}

void rows_to_sums() {
  ALWAYS_UNROLL for (uint i = 0u; i < 8u; ++i) {
    slab_sums[0][i] = slab_rows[i / 4u][i % 4u];
  }
}

void rows_to_left() {
  ALWAYS_UNROLL for (uint i = 0u; i < 4u * PARTS; ++i) {
    vec4 row = slab_rows[i / 2u % 2u];
    PartWord pair = parts_in(parts_of(i % 2u == 0u ? row.xy : row.zw)[i / 4u]);
    slab_left[i / 4u][i % 4u * 2u] = pair.x;
    slab_left[i / 4u][i % 4u * 2u + 1u] = pair.y;
  }
}

#else

// Each subgroup has a strip, whose rows are staggered over the banks.
const uint STRIP_PITCH = SLAB + 4u;
shared uint strips[THREADS / SUBGROUP_THREADS * SLAB * STRIP_PITCH];

uint in_strip(uint row, uint word) {
  return (gl_SubgroupID * SLAB + row) * STRIP_PITCH + word;
}

// Of the thread's element of that number.
uint own_float(uint i) {
  return in_strip(team + i / 4u * TEAMS, i % 4u / 2u * 8u + 2u * lane + i % 2u);
}

uint corner_of_sums(uint matrix) {
  return in_strip(matrix / ACROSS * MATRIX_ROWS, matrix % ACROSS * MATRIX_COLUMNS);
}

void sums_to_rows() {
  subgroupBarrier();
  UNROLL for (uint i = 0u; i < DOWN * ACROSS; ++i) {
    coopMatStore(slab_sums[i], strips, corner_of_sums(i), STRIP_PITCH, ROW_MAJOR);
  }
  subgroupBarrier();
  UNROLL for (uint i = 0u; i < 4u * SLAB_ROWS; ++i) {
    slab_rows[i / 4u][i % 4u] = uintBitsToFloat(strips[own_float(i)]);
  }
}

void rows_to_sums() {
  subgroupBarrier();
  UNROLL for (uint i = 0u; i < 4u * SLAB_ROWS; ++i) {
    strips[own_float(i)] = floatBitsToUint(slab_rows[i / 4u][i % 4u]);
  }
  subgroupBarrier();
  UNROLL for (uint i = 0u; i < DOWN * ACROSS; ++i) {
    coopMatLoad(slab_sums[i], strips, corner_of_sums(i), STRIP_PITCH, ROW_MAJOR);
  }
}

// A row has its high parts, and then its low ones.
void rows_to_left() {
  subgroupBarrier();
  UNROLL for (uint i = 0u; i < 2u * SLAB_ROWS; ++i) {
    uvec2 words = parts_of(i % 2u == 0u ? slab_rows[i / 2u].xy : slab_rows[i / 2u].zw);
    ALWAYS_UNROLL for (uint part = 0u; part < PARTS; ++part) {
      strips[in_strip(team + i / 2u * TEAMS, part * 8u + i % 2u * 4u + lane)] = words[part];
    }
  }
  subgroupBarrier();
  UNROLL for (uint i = 0u; i < PARTS * DOWN * DEEP; ++i) {
    uint word = i / (DOWN * DEEP) * 8u + i % DEEP * MATRIX_DEPTH / 2u;
    coopMatLoad(slab_left[i], strips, in_strip(i / DEEP % DOWN * MATRIX_ROWS, word), STRIP_PITCH,
                ROW_MAJOR);
  }
}

#endif
