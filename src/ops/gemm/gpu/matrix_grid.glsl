// Where a subgroup stands in its workgroup; see matrix_sums.glsl.

uint own_slice() {
  return gl_SubgroupID % SLICES;
}

// The subgroup's first row and column in the tile.
uvec2 own_corner() {
  const uint ACROSS = TILE_N / SUBGROUP_N;
  uint place = gl_SubgroupID / SLICES;
  return uvec2(place / ACROSS * SUBGROUP_M, place % ACROSS * SUBGROUP_N);
}

// A zero that no compiler can foresee: these kernels are launched with no argument.
#define OPAQUE_ZERO launch_argument
