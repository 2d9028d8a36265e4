// How matrix_gemm.comp finds its weights: one matrix after another, each in 16-bit parts.
//
// Where it can be, a matrix is stored dealt out: the elements that one thread of a subgroup holds
// lie together, so that the thread loads them as it would any octet. Which those are is the
// driver's choice, and pack_matrices.comp learns it by loading the matrix. Otherwise it is stored
// filter by filter. Vulkan does not promise two shaders the same choice; a driver that made two
// would fail the first-use check.

#extension GL_EXT_spirv_intrinsics : require

#if PARTS == 1
#define Part float16_t
#define PartPair f16vec2
#else
#define Part bfloat16_t
#define PartPair bf16vec2
#endif
#define WeightMatrix RightMatrix(Part)

// OpBitcast. GLSL's own casts of bfloat16 need 16-bit integers.
spirv_instruction(id = 124) PartPair pair_of(uint word);
spirv_instruction(id = 124) uint word_of(PartPair pair);

CONSTANTS(matrix_weights){
    PARTS,     // The 16-bit parts of each operand.
    MAY_DEAL,  // A matrix divides into whole octets for each thread.
};

const uint LAYER_MATRICES = PANEL_N / MATRIX_COLUMNS * PARTS;  // Side by side in a panel.
const uint MATRIX_OCTETS = MATRIX_DEPTH * MATRIX_COLUMNS / 8;
const uint THREAD_OCTETS = max(MATRIX_OCTETS / SUBGROUP_THREADS, 1u);

// Some GPUs give each element to several threads. The answer is a constant to the driver.
bool is_dealt() {
  WeightMatrix matrix;
  return MAY_DEAL != 0 && matrix.length() == THREAD_OCTETS * 8u;
}

// Where in a dealt matrix this thread's octet of that number is.
uint dealt_octet(uint number) {
  return number * SUBGROUP_THREADS + gl_SubgroupInvocationID;
}
