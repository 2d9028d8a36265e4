// Reads a working set over and over; see kernels.hpp. Its size comes from a buffer, so that one
// program serves all sizes, and the compiler cannot tell that the loads repeat.

layout(local_size_x = THREADS) in;

WRITES(0, uint, outputs);
READS(1, uvec4, inputs);
READS(2, uint, size);

const uint LOADS_IN_FLIGHT = 8u;

void main() {
  uint mask = size.at[0] / 4u - 1u;
  uint first = group_index() * QUADS + gl_LocalInvocationIndex;
  uvec4 sum = uvec4(0u);
  KEEP_ROLLED for (uint done = 0u; done < QUADS; done += LOADS_IN_FLIGHT * THREADS) {
    UNROLL for (uint i = 0u; i < LOADS_IN_FLIGHT; ++i) {
      sum += inputs.at[(first + done + i * THREADS) & mask];
    }
  }
  outputs.at[group_index() * THREADS + gl_LocalInvocationIndex] = sum.x + sum.y + sum.z + sum.w;
}
