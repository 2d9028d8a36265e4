// Reads a working set over and over; see kernels.hpp. Its size comes from a buffer, so that one
// program serves all sizes, and the compiler cannot tell that the loads repeat.

layout(local_size_x = THREADS) in;

writeonly BUFFER(0) Output {
  uint outputs[];
};
readonly BUFFER(1) Input {
  uvec4 inputs[];
};
readonly BUFFER(2) Size {
  uint words;
};

const uint LOADS_IN_FLIGHT = 8u;

void main() {
  uint mask = words / 4u - 1u;
  uint first = group_index() * QUADS + gl_LocalInvocationIndex;
  uvec4 sum = uvec4(0u);
  KEEP_ROLLED for (uint done = 0u; done < QUADS; done += LOADS_IN_FLIGHT * THREADS) {
    UNROLL for (uint i = 0u; i < LOADS_IN_FLIGHT; ++i) {
      sum += inputs[(first + done + i * THREADS) & mask];
    }
  }
  outputs[group_index() * THREADS + gl_LocalInvocationIndex] = sum.x + sum.y + sum.z + sum.w;
}
