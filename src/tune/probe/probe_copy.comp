// Copies a buffer; see kernels.hpp. All of a thread's loads come before its stores, so that they
// are in flight together.

layout(local_size_x = THREADS) in;

writeonly BUFFER(0) Output {
  uvec4 outputs[];
};
readonly BUFFER(1) Input {
  uvec4 inputs[];
};

void main() {
  uint first = group_index() * QUADS + gl_LocalInvocationIndex;
  uvec4 quads[QUADS / THREADS];
  UNROLL for (uint i = 0u; i < QUADS / THREADS; ++i) quads[i] = inputs[first + i * THREADS];
  UNROLL for (uint i = 0u; i < QUADS / THREADS; ++i) outputs[first + i * THREADS] = quads[i];
}
