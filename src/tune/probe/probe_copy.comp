// Copies a buffer; see kernels.hpp. All of a thread's loads come before its stores, so that they
// are in flight together.

layout(local_size_x = THREADS) in;

WRITES(0, uvec4, outputs);
READS(1, uvec4, inputs);

void main() {
  uint first = group_index() * QUADS + gl_LocalInvocationIndex;
  uvec4 quads[QUADS / THREADS];
  UNROLL for (uint i = 0u; i < QUADS / THREADS; ++i) quads[i] = inputs.at[first + i * THREADS];
  UNROLL for (uint i = 0u; i < QUADS / THREADS; ++i) outputs.at[first + i * THREADS] = quads[i];
}
