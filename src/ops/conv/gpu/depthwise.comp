// One filter per channel. A thread computes ROWS outputs, one above the other, which share their
// weights and most of their input. Neighbouring threads are neighbours in memory in either layout.

#define OUTPUT_QUADS 0
#include "problem.glsl"

#include "../../gemm/gpu/epilogue.glsl"

CONSTANTS(depthwise){ROWS};

layout(local_size_x = THREADS) in;

READS(0, uint, inputs);
READS(1, uint, weights);

SIZED uint PLANE_THREADS = (OUTPUT_HEIGHT + ROWS - 1) / ROWS * OUTPUT_WIDTH;
const uint INPUT_ROWS = (ROWS - 1) * STRIDE_Y + (KERNEL_HEIGHT - 1) * DILATION_Y + 1;

void main() {
  uint thread = group_index() * THREADS + gl_LocalInvocationIndex;
  uint rest = OUTPUT_NHWC != 0 ? thread / GROUPS : thread;
  uint plane = QUOTIENT(rest, PLANE_THREADS);
  uint image = OUTPUT_NHWC != 0 ? plane : plane / GROUPS;
  if (image >= BATCH) return;
  uint channel = (OUTPUT_NHWC != 0 ? thread : plane) % GROUPS;
  uint place = REMAINDER(rest, PLANE_THREADS);
  uint first_row = QUOTIENT(place, OUTPUT_WIDTH) * ROWS;
  uint x = REMAINDER(place, OUTPUT_WIDTH);
  Window window = window_at(image, first_row, x, channel);

  float sums[ROWS];
  UNROLL for (uint row = 0u; row < ROWS; ++row) sums[row] = 0.0;
  UNROLL for (uint s = 0u; s < KERNEL_WIDTH; ++s) {
    float column[INPUT_ROWS];
    UNROLL for (uint dy = 0u; dy < INPUT_ROWS; ++dy) {
      uint dx = s * DILATION_X;
      uint offset = window.offset + (dy * INPUT_WIDTH + dx) * INPUT_PIXEL_STRIDE;
      column[dy] = 0.0;
      if (window.y + dy < INPUT_HEIGHT && window.x + dx < INPUT_WIDTH)
        column[dy] = LOAD(inputs, HALF, offset);
    }
    UNROLL for (uint r = 0u; r < KERNEL_HEIGHT; ++r) {
      uint source = weight_index(channel, 0u, r * KERNEL_WIDTH + s);
      float weight = LOAD(weights, WEIGHTS_HALF, source);
      UNROLL for (uint row = 0u; row < ROWS; ++row) {
        sums[row] = fma(column[row * STRIDE_Y + r * DILATION_Y], weight, sums[row]);
      }
    }
  }

  uint first = output_at(image, first_row * OUTPUT_WIDTH + x, channel);
  UNROLL for (uint row = 0u; row < ROWS; ++row) {
    if (ROWS > 1 && !IS_MULTIPLE(OUTPUT_HEIGHT, ROWS) && first_row + row >= OUTPUT_HEIGHT) continue;
    finish(first + row * OUTPUT_WIDTH * OUTPUT_PIXEL_STRIDE, channel, sums[row]);
  }
}
