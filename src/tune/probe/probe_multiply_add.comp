// Nothing but multiply-adds, in enough independent chains to fill the pipelines; see kernels.hpp.

layout(local_size_x = THREADS) in;

WRITES(0, float, outputs);
READS(1, float, inputs);

const uint STEPS_PER_TURN = 32u;  // So that the loop's own instructions hardly count.

void main() {
  uint thread = gl_LocalInvocationIndex;
  float a = inputs.at[THREADS + thread];
  float b = inputs.at[2u * THREADS + thread];
  float chains[CHAINS];
  ALWAYS_UNROLL for (uint c = 0u; c < CHAINS; ++c) chains[c] = inputs.at[thread] + float(c);

  KEEP_ROLLED for (uint turn = 0u; turn < STEPS / STEPS_PER_TURN; ++turn) {
    ALWAYS_UNROLL for (uint i = 0u; i < STEPS_PER_TURN; ++i) {
      ALWAYS_UNROLL for (uint c = 0u; c < CHAINS; ++c) chains[c] = fma(chains[c], a, b);
    }
  }

  float sum = 0.0;
  ALWAYS_UNROLL for (uint c = 0u; c < CHAINS; ++c) sum += chains[c];
  outputs.at[group_index() * THREADS + thread] = sum;
}
