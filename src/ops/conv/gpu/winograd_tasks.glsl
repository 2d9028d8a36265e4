// How the transforms of Winograd's input and output share out the tiles.

#include "winograd.glsl"

SIZED uint TILES_ACROSS = (OUTPUT_WIDTH + TILE - 1) / TILE;
SIZED uint IMAGE_TILES = (OUTPUT_HEIGHT + TILE - 1) / TILE * TILES_ACROSS;
SIZED uint TILES = BATCH * IMAGE_TILES;

// One thread takes one tile of one channel or filter, and neighbours are adjacent in memory.
struct Task {
  uint tile;
  uint plane;
  uint image;
  uint y;  // Of the tile's first output.
  uint x;
};

Task task_of(uint thread, uint planes, bool nhwc) {
  uint tile = nhwc ? thread / planes : REMAINDER(thread, TILES);
  uint place = REMAINDER(tile, IMAGE_TILES);
  return Task(tile, nhwc ? thread % planes : QUOTIENT(thread, TILES), QUOTIENT(tile, IMAGE_TILES),
              QUOTIENT(place, TILES_ACROSS) * TILE, REMAINDER(place, TILES_ACROSS) * TILE);
}

uint transformed_index(Task task, uint point, uint planes, bool nhwc) {
  uint plane = point * planes + task.plane;
  return nhwc ? task.tile * (POINTS * planes) + plane : plane * TILES + task.tile;
}
