// Split-K in one launch. Each workgroup counts itself in once its partial sums are stored, and the
// last of a tile's adds them all. It does so in the order of sum_splits.comp, whichever came last,
// so the bits are the same. No workgroup waits for another.
//
// The counters follow the packed weights. Packing clears them, and each launch leaves them clear,
// so the launch must be one that is never cut into parts.

EXCHANGES(7, uint, packed_words);

const uint TILE_UNITS = TILE_M * TILE_N / UNIT;
const uint THREAD_UNITS = (TILE_UNITS + THREADS - 1u) / THREADS;

void await_workgroup() {
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup,
                 gl_StorageSemanticsBuffer | gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

bool arrives_last(Tile tile) {
  await_workgroup();
  if (gl_LocalInvocationIndex == 0u) {
    uint row = tile.group * PIXEL_TILES + tile.first_pixel / TILE_M;
    uint counter = WEIGHT_WORDS + row * FILTER_TILES + tile.first_filter / TILE_N;
    uint earlier = atomicAdd(packed_words.at[counter], 1u, gl_ScopeDevice,
                             gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
    if (earlier == SPLITS - 1u) packed_words.at[counter] = 0u;
    memory[0].x = earlier;
  }
  await_workgroup();
  return memory[0].x == SPLITS - 1u;
}

// As in emit_unit, one past the edge is the nearest again.
uvec2 own_unit(Tile tile, uint number) {
  const uint LINE_LENGTH = OUTPUT_NHWC != 0 ? TILE_N : TILE_M;
  uint first = min(fetch_slot(number), TILE_UNITS - 1u) * UNIT;
  uvec2 place = uvec2(first / LINE_LENGTH, first % LINE_LENGTH);
  return output_of(tile, nearest_output(tile, OUTPUT_NHWC != 0 ? place : place.yx));
}

void finish_splits(Tile tile) {
  if (!arrives_last(tile)) return;
  Sum totals[THREAD_UNITS];
  UNROLL for (uint i = 0u; i < THREAD_UNITS; ++i) {
    precise Sum total = Sum(0.0);
    UNROLL for (uint split = 0u; split < SPLITS; ++split) {
      total += partials.at[(split * OUTPUTS + own_unit(tile, i).x) / UNIT];
    }
    totals[i] = total;
  }
  UNROLL for (uint i = 0u; i < THREAD_UNITS; ++i) {
    finish(own_unit(tile, i).x, own_unit(tile, i).y, totals[i]);
  }
}
