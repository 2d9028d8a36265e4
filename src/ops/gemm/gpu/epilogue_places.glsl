// Where the elements that finish a sum lie, in tensors that may be shuffled or slices of wider
// ones.

struct Places {
  uint of_residual;
  uint of_operand;
  uint of_output;
  bool is_kept;  // It is not cropped away.
};

#if FUSED && COLUMNS_ADJACENT

CONSTANTS(epilogue_places){
    SUM_COLUMNS,  RESIDUAL_OFFSET, RESIDUAL_PITCH, OPERAND_OFFSET, OPERAND_PITCH,
    STORE_OFFSET, STORE_PITCH,     SHUFFLE_Y,      SHUFFLE_X,      CROP_TOP,
    CROP_BOTTOM,  CROP_LEFT,       CROP_RIGHT,
};

Places places_of(uint index, uint filter_index) {
  uint pixel = (index - filter_index) / SUM_COLUMNS;
  uint channel = filter_index;
  bool is_kept = true;
#if SHUFFLE_Y * SHUFFLE_X > 1
  const uint PHASE_COLUMNS = SUM_COLUMNS / (SHUFFLE_Y * SHUFFLE_X);
  uint phase = filter_index / PHASE_COLUMNS;
  uint place = REMAINDER(pixel, OUTPUT_PLANE);
  uint height = OUTPUT_HEIGHT * SHUFFLE_Y - (CROP_TOP + CROP_BOTTOM);
  uint width = OUTPUT_WIDTH * SHUFFLE_X - (CROP_LEFT + CROP_RIGHT);
  // What is cropped at the top or the left wraps around.
  uint y = QUOTIENT(place, OUTPUT_WIDTH) * SHUFFLE_Y + phase / SHUFFLE_X - CROP_TOP;
  uint x = REMAINDER(place, OUTPUT_WIDTH) * SHUFFLE_X + phase % SHUFFLE_X - CROP_LEFT;
  pixel = (QUOTIENT(pixel, OUTPUT_PLANE) * height + y) * width + x;
  channel = filter_index % PHASE_COLUMNS;
  is_kept =
      (CROP_TOP + CROP_BOTTOM == 0 || y < height) && (CROP_LEFT + CROP_RIGHT == 0 || x < width);
#endif
  return Places(RESIDUAL_OFFSET + pixel * RESIDUAL_PITCH + channel,
                OPERAND_OFFSET + pixel * OPERAND_PITCH + channel,
                STORE_OFFSET + pixel * STORE_PITCH + channel, is_kept);
}

#else

#define places_of(index, filter_index) Places(index, index, index, true)

#endif
