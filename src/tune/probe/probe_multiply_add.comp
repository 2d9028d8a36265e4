// Nothing but multiply-adds, in enough independent chains to fill the pipelines; see kernels.hpp.

layout(local_size_x = THREADS) in;

writeonly BUFFER(0) Output {
  float outputs[];
};
readonly BUFFER(1) Input {
  float inputs[];
};

const uint STEPS_PER_TURN = 32u;  // So that the loop's own instructions hardly count.

void main() {
  uint thread = gl_LocalInvocationIndex;
  float a = inputs[THREADS + thread];
  float b = inputs[2u * THREADS + thread];
  float chains[CHAINS];
  ALWAYS_UNROLL for (uint c = 0u; c < CHAINS; ++c) chains[c] = inputs[thread] + float(c);

  KEEP_ROLLED for (uint turn = 0u; turn < STEPS / STEPS_PER_TURN; ++turn) {
    ALWAYS_UNROLL for (uint i = 0u; i < STEPS_PER_TURN; ++i) {
      ALWAYS_UNROLL for (uint c = 0u; c < CHAINS; ++c) chains[c] = fma(chains[c], a, b);
    }
  }

  float sum = 0.0;
  ALWAYS_UNROLL for (uint c = 0u; c < CHAINS; ++c) sum += chains[c];
  outputs[group_index() * THREADS + thread] = sum;
}
