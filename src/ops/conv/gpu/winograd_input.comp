// Transforms each tile of the input, padding included.

#include "problem.glsl"

#include "winograd_tasks.glsl"

layout(local_size_x = THREADS) in;

READS(0, uint, inputs);
WRITES(1, float, transformed);

void main() {
  uint thread = group_index() * THREADS + gl_LocalInvocationIndex;
  if (thread >= TILES * ALL_CHANNELS) return;
  Task task = task_of(thread, ALL_CHANNELS, INPUT_NHWC != 0);
  uint first = input_index(task.image, 0u, 0u, task.plane);

  Line rows[SIDE];
  UNROLL for (uint r = 0u; r < SIDE; ++r) {
    UNROLL for (uint s = 0u; s < SIDE; ++s) {
      uint y = task.y + r - PAD_TOP;  // The leading padding wraps around, as in a Window.
      uint x = task.x + s - PAD_LEFT;
      uint offset = first + (y * INPUT_WIDTH + x) * INPUT_PIXEL_STRIDE;
      rows[r][s] = 0.0;
      if (y < INPUT_HEIGHT && x < INPUT_WIDTH) rows[r][s] = LOAD(inputs, HALF, offset);
    }
  }
  UNROLL for (uint r = 0u; r < SIDE; ++r) rows[r] = transform_input(rows[r]);
  UNROLL for (uint x = 0u; x < SIDE; ++x) {
    Line column;
    UNROLL for (uint y = 0u; y < SIDE; ++y) column[y] = rows[y][x];
    column = transform_input(column);
    UNROLL for (uint y = 0u; y < SIDE; ++y) {
      transformed.at[transformed_index(task, y * SIDE + x, ALL_CHANNELS, INPUT_NHWC != 0)] =
          column[y];
    }
  }
}
