// How weights are packed for matrix units: in columns one matrix wide, where one matrix follows
// another, each in 16-bit parts. So a tile of any width can read them, and panels only pad them.
//
// Where it can be, a matrix is stored dealt out: the elements that one thread of a subgroup holds
// lie together, so that the thread loads them as it would any octet. Which those are is the
// driver's choice, and pack_matrices.comp learns it by loading the matrix. Otherwise it is stored
// filter by filter.
//
// Vulkan does not promise two shaders the same choice. Both run with one subgroup size, which is
// all that known drivers choose by. The choice is also fixed once a shader is compiled, and a wrong
// one spoils every product, so the first-use check of each compiled kernel settles the matter.

CONSTANTS(matrix_weights){
    MAY_DEAL,       // A matrix divides into whole octets for each thread.
    PADS_CHANNELS,  // Each matrix is channels of one tap, and zeros past the last. The taps vary
                    // fastest.
};

#define PADDED_CHANNELS ((CHANNELS + MATRIX_DEPTH - 1) / MATRIX_DEPTH * MATRIX_DEPTH)

const uint COLUMNS = PANELS * PANEL_N / MATRIX_COLUMNS;  // In a group.
const uint COLUMN_LAYERS =
    (PADS_CHANNELS != 0 ? PADDED_CHANNELS * TAPS : PANEL_TERMS) / MATRIX_DEPTH;
const uint MATRIX_OCTETS = MATRIX_DEPTH * MATRIX_COLUMNS / 8;
const uint MATRIX_WORDS = MATRIX_OCTETS * 4u;
const uint WEIGHT_WORDS = GROUPS * COLUMNS * COLUMN_LAYERS * PARTS * MATRIX_WORDS;
const uint THREAD_OCTETS = max(MATRIX_OCTETS / SUBGROUP_THREADS, 1u);

// Some GPUs give each element to several threads. The answer is a constant to the driver.
bool is_dealt() {
  RightMatrix(Part) matrix;
  return MAY_DEAL != 0 && matrix.length() == THREAD_OCTETS * 4u * WORD_PARTS;
}

// Where in a dealt matrix this thread's octet of that number is.
uint dealt_octet(uint number) {
  return number * SUBGROUP_THREADS + gl_SubgroupInvocationID;
}
