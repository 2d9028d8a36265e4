// Precedes every kernel, and hides what differs between Vulkan and OpenGL.

#ifdef VULKAN
#extension GL_EXT_control_flow_attributes : require
#define UNROLL [[unroll]]
#define KEEP_ROLLED [[dont_unroll]]
#else
#define UNROLL
#define KEEP_ROLLED
#endif

#ifdef FLOAT16_STORAGE
#extension GL_EXT_shader_16bit_storage : require
#endif

#ifdef PRESERVE_NAN
#extension GL_EXT_spirv_intrinsics : require
// SignedZeroInfNanPreserve, for 32-bit floats.
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 32);
#endif

#ifdef VULKAN
layout(push_constant) uniform Launch {
  uint first_group;
};
#else
layout(location = 0) uniform uint first_group;
#endif

#define BUFFER(slot) layout(std430, binding = slot) restrict buffer

// The workgroup's place in the whole job, which may have been cut into several launches.
uint group_index() {
  return first_group + gl_WorkGroupID.x;
}
