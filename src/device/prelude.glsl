// Precedes every kernel, and hides what differs between Vulkan and OpenGL.

#ifdef VULKAN
#extension GL_EXT_control_flow_attributes : require
#define KEEP_ROLLED [[dont_unroll]]
#define ALWAYS_UNROLL [[unroll]]
#else
#define KEEP_ROLLED
#define ALWAYS_UNROLL
#endif

// A software driver would take up to a minute to compile a kernel that is unrolled throughout.
#ifdef SOFTWARE
#define UNROLL KEEP_ROLLED
#else
#define UNROLL ALWAYS_UNROLL
#endif

// NVIDIA's GPUs are known to fuse `fma`. On others, a kernel that cares finds out as it runs.
#if !defined(VULKAN) && defined(GL_NV_shader_thread_group)
#define FUSES_FMA
#endif

#ifdef USES_INT64
#extension GL_ARB_gpu_shader_int64 : require
#endif

#ifdef FLOAT16_STORAGE
#extension GL_EXT_shader_16bit_storage : require
#endif

// For a source that `uses_subgroups`. Each has SUBGROUP_THREADS, and none is partial. Which threads
// share one is the driver's choice, so a kernel numbers them by gl_SubgroupID and
// gl_SubgroupInvocationID. These operations take 32-bit types.
#ifdef USES_SUBGROUPS
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#ifndef SUBGROUP_THREADS
#define SUBGROUP_THREADS DEFAULT_SUBGROUP_THREADS
#endif
#endif

// A kernel that stores float16, as the constant HALF says, leaves rounding to a device that is
// exact.
#if defined(CAN_ROUND_TO_FLOAT16) && defined(HALF)
#if HALF
#define ROUNDS_TO_FLOAT16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#endif

// A constant, for a device that has Arithmetic::float16.
#ifdef USES_FLOAT16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif

// For a kernel that asks for matrix units. A subgroup of SUBGROUP_THREADS multiplies
// [MATRIX_ROWS x MATRIX_DEPTH] by [MATRIX_DEPTH x MATRIX_COLUMNS], and no subgroup is partial.
#ifdef MATRIX_ROWS
#pragma use_vulkan_memory_model
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#ifdef USES_BFLOAT16
#extension GL_EXT_bfloat16 : require
#endif
#ifdef INTEGERS
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#define OPERAND_DEPTH INT8_DEPTH
#define Accumulated int
#else
#define OPERAND_DEPTH MATRIX_DEPTH
#define Accumulated float
#endif
#define LeftMatrix(Type) coopmat<Type, gl_ScopeSubgroup, MATRIX_ROWS, OPERAND_DEPTH, gl_MatrixUseA>
#define RightMatrix(Type) \
  coopmat<Type, gl_ScopeSubgroup, OPERAND_DEPTH, MATRIX_COLUMNS, gl_MatrixUseB>
#define SumMatrix \
  coopmat<Accumulated, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor
#endif

#ifdef ROUNDS_TO_FLOAT16
#extension GL_EXT_spirv_intrinsics : require
// RoundingModeRTE, DenormPreserve and SignedZeroInfNanPreserve, for 16-bit floats.
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4467], 4462, 16);
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4464], 4459, 16);
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 16);
#endif

#ifdef PRESERVE_NAN
#extension GL_EXT_spirv_intrinsics : require
// SignedZeroInfNanPreserve, for 32-bit floats.
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 32);
#endif

#ifdef BUFFER_ADDRESSES
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#endif

// With this constant, any device has sums of the four products of two words' bytes. They are
// signed, unsigned, or signed in the first word alone.
#ifdef USES_DOT_PRODUCTS
#ifdef HAS_DOT_PRODUCTS
#extension GL_EXT_spirv_intrinsics : require
// OpSDot, OpUDot and OpSUDot, with DotProductInput4x8BitPacked and DotProduct.
// clang-format off
#define DOT_INSTRUCTION(number) \
  spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = number)
DOT_INSTRUCTION(4450) int packed_dot_s8(uint a, uint b, spirv_literal int format);
DOT_INSTRUCTION(4451) uint packed_dot_u8(uint a, uint b, spirv_literal int format);
DOT_INSTRUCTION(4452) int packed_dot_s8_u8(uint a, uint b, spirv_literal int format);
// clang-format on
#define dot_s8(a, b) packed_dot_s8(a, b, 0)
#define dot_u8(a, b) packed_dot_u8(a, b, 0)
#define dot_s8_u8(a, b) packed_dot_s8_u8(a, b, 0)
#else
#define SIGNED_BYTES(word) (ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24)
#define UNSIGNED_BYTES(word) ivec4(uvec4(word) >> uvec4(0, 8, 16, 24) & 0xffu)
#define dot_s8(a, b) sum_of_four(SIGNED_BYTES(a) * SIGNED_BYTES(b))
#define dot_u8(a, b) uint(sum_of_four(UNSIGNED_BYTES(a) * UNSIGNED_BYTES(b)))
#define dot_s8_u8(a, b) sum_of_four(SIGNED_BYTES(a) * UNSIGNED_BYTES(b))
int sum_of_four(ivec4 terms) {
  return terms.x + terms.y + terms.z + terms.w;
}
#endif
#endif

// The words are one array, because OpenGL may refuse values for a uniform that a shader leaves
// unused.
#ifdef VULKAN
layout(push_constant) uniform Launch {
  uvec2 addresses[8];
  uvec4 launch_words[4];
};
#else
layout(location = 0) uniform uvec4 launch_words[4];
#endif
#define launch_argument launch_words[0].y
#define launch_parameter(i) launch_words[1 + (i) / 4][(i) % 4]

// A parameter that gives a result. AMD's backend reads some kernels as C++, and spells it
// otherwise.
#define OUT(Type) out Type

// A kernel's buffers, by slot: after READS(0, float, x), its elements are x.at[i]. These
// declarations decide which launches must wait for each other, so each slot is a plain number.
#define READS(slot, Type, name) BUFFER(readonly restrict, slot, Type, name)
#define WRITES(slot, Type, name) BUFFER(writeonly restrict, slot, Type, name)
#define UPDATES(slot, Type, name) BUFFER(restrict, slot, Type, name)
// For one through which a workgroup's threads pass values, across barriers.
#define EXCHANGES(slot, Type, name) BUFFER(coherent restrict, slot, Type, name)

#define BYTES_uint16_t 2
#define BYTES_float16_t 2
#define BYTES_uint 4
#define BYTES_int 4
#define BYTES_float 4
#define BYTES_int64_t 8
#define BYTES_double 8
#define BYTES_uvec2 8
#define BYTES_uvec4 16
#define BYTES_vec4 16

// An address spares the driver a descriptor's fetch, and a check of the bounds at every access.
#ifdef BUFFER_ADDRESSES
#define BUFFER(access, slot, Type, name)                                  \
  layout(std430, buffer_reference, buffer_reference_align = BYTES_##Type) \
      access buffer name##_block {                                        \
    Type at[];                                                            \
  };                                                                      \
  name##_block name = name##_block(addresses[slot])
#else
#define BUFFER(access, slot, Type, name)                      \
  const uint name##_element_bytes = BYTES_##Type;             \
  layout(std430, binding = slot) access buffer name##_block { \
    Type at[];                                                \
  }                                                           \
  name
#endif

// The workgroup's place in the whole job, which may have been cut into several launches.
uint group_index() {
  return launch_words[0].x + gl_WorkGroupID.x;
}
