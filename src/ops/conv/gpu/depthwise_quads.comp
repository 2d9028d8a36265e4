// One filter per channel, in NHWC. A thread computes ROWS x COLUMNS outputs for four channels. It
// takes the input a line at a time, and adds each line to all the outputs that it reaches.

#define OUTPUT_QUADS 1
#include "problem.glsl"

#include "../../gemm/gpu/epilogue.glsl"

CONSTANTS(depthwise_quads){ROWS, COLUMNS};

layout(local_size_x = THREADS) in;

READS(0, Quad, inputs);
READS(1, vec4, weights);  // As [tap][channel].

const uint QUADS = GROUPS / 4;
SIZED uint TILES_ACROSS = (OUTPUT_WIDTH + COLUMNS - 1) / COLUMNS;
SIZED uint IMAGE_TILES = (OUTPUT_HEIGHT + ROWS - 1) / ROWS * TILES_ACROSS;
const uint LINE = (COLUMNS - 1) * STRIDE_X + (KERNEL_WIDTH - 1) * DILATION_X + 1;

vec4 sums[ROWS][COLUMNS];
vec4 line[LINE];

// Nothing is unpacked until all the loads are on their way.
void load_line(Window window, uint dy) {
  Quad fetched[LINE];
  UNROLL for (uint dx = 0u; dx < LINE; ++dx) {
    fetched[dx] = Quad(0);
    if (window.y + dy < INPUT_HEIGHT && window.x + dx < INPUT_WIDTH)
      fetched[dx] = inputs.at[(window.offset + (dy * INPUT_WIDTH + dx) * INPUT_PIXEL_STRIDE) / 4u];
  }
  UNROLL for (uint dx = 0u; dx < LINE; ++dx) line[dx] = unpack_quad(fetched[dx]);
}

void add_line(uint row, uint kernel_row, uint quad) {
  UNROLL for (uint s = 0u; s < KERNEL_WIDTH; ++s) {
    vec4 weight = weights.at[(kernel_row * KERNEL_WIDTH + s) * QUADS + quad];
    UNROLL for (uint x = 0u; x < COLUMNS; ++x) {
      sums[row][x] = fma(line[x * STRIDE_X + s * DILATION_X], weight, sums[row][x]);
    }
  }
}

void main() {
  uint thread = group_index() * THREADS + gl_LocalInvocationIndex;
  uint quad = thread % QUADS;
  uint image = QUOTIENT(thread / QUADS, IMAGE_TILES);
  if (image >= BATCH) return;
  uint tile = REMAINDER(thread / QUADS, IMAGE_TILES);
  uint top = QUOTIENT(tile, TILES_ACROSS) * ROWS;
  uint left = REMAINDER(tile, TILES_ACROSS) * COLUMNS;
  Window window = window_at(image, top, left, quad * 4u);

  UNROLL for (uint i = 0u; i < ROWS * COLUMNS; ++i) sums[i / COLUMNS][i % COLUMNS] = vec4(0.0);
#if ROWS == 1
  // Some of Mesa's drivers reorder an unrolled sum, so that all of its terms need registers.
  KEEP_ROLLED for (uint r = 0u; r < KERNEL_HEIGHT; ++r) {
    load_line(window, r * DILATION_Y);
    add_line(0u, r, quad);
  }
#else
  UNROLL for (uint dy = 0u; dy <= (ROWS - 1) * STRIDE_Y + (KERNEL_HEIGHT - 1) * DILATION_Y; ++dy) {
    load_line(window, dy);
    UNROLL for (uint row = 0u; row < ROWS; ++row) {
      uint reach = dy - row * STRIDE_Y;  // It wraps around for a row below the line.
      if (reach <= (KERNEL_HEIGHT - 1) * DILATION_Y && reach % DILATION_Y == 0u)
        add_line(row, reach / DILATION_Y, quad);
    }
  }
#endif

  uint first = output_at(image, top * OUTPUT_WIDTH + left, quad * 4u);
  UNROLL for (uint i = 0u; i < ROWS * COLUMNS; ++i) {
    uint y = i / COLUMNS;
    uint x = i % COLUMNS;
    if ((IS_MULTIPLE(OUTPUT_HEIGHT, ROWS) || top + y < OUTPUT_HEIGHT) &&
        (IS_MULTIPLE(OUTPUT_WIDTH, COLUMNS) || left + x < OUTPUT_WIDTH))
      finish(first + (y * OUTPUT_WIDTH + x) * OUTPUT_PIXEL_STRIDE, quad * 4u, sums[y][x]);
  }
}
