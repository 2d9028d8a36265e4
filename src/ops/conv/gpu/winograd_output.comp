// Transforms each tile of products back, and finishes its outputs.

#define OUTPUT_QUADS 0
#include "problem.glsl"

#include "../../gemm/gpu/epilogue.glsl"
#include "winograd_tasks.glsl"

layout(local_size_x = THREADS) in;

READS(0, float, products);

void main() {
  uint thread = group_index() * THREADS + gl_LocalInvocationIndex;
  if (thread >= TILES * ALL_FILTERS) return;
  Task task = task_of(thread, ALL_FILTERS, OUTPUT_NHWC != 0);

  float columns[SIDE][TILE];
  UNROLL for (uint x = 0u; x < SIDE; ++x) {
    Line column;
    UNROLL for (uint y = 0u; y < SIDE; ++y) {
      column[y] = products.at[transformed_index(task, y * SIDE + x, ALL_FILTERS, OUTPUT_NHWC != 0)];
    }
    columns[x] = transform_output(column);
  }
  uint first = output_at(task.image, task.y * OUTPUT_WIDTH + task.x, task.plane);
  UNROLL for (uint y = 0u; y < TILE; ++y) {
    Line row;
    UNROLL for (uint x = 0u; x < SIDE; ++x) row[x] = columns[x][y];
    float sums[TILE] = transform_output(row);
    UNROLL for (uint x = 0u; x < TILE; ++x) {
      if (task.y + y >= OUTPUT_HEIGHT || task.x + x >= OUTPUT_WIDTH) continue;
      finish(first + (y * OUTPUT_WIDTH + x) * OUTPUT_PIXEL_STRIDE, task.plane, sums[x]);
    }
  }
}
