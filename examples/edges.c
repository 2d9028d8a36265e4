/* Draws the outline of a disc, found with a Laplacian filter. Usage: edges [DEVICE] */
#include <sporkle.h>
#include <stdio.h>

enum { SIZE = 15, RADIUS = 5 };

int main(int argc, char** argv) {
  float disc[SIZE][SIZE];
  float outline[SIZE][SIZE];
  for (int y = 0; y < SIZE; ++y) {
    for (int x = 0; x < SIZE; ++x) {
      const int dx = x - (SIZE / 2);
      const int dy = y - (SIZE / 2);
      disc[y][x] = (dx * dx) + (dy * dy) <= RADIUS * RADIUS ? 1.0F : 0.0F;
    }
  }

  const float laplacian[] = {0, -1, 0, -1, 4, -1, 0, -1, 0};
  const int64_t filter_shape[] = {1, 1, 3, 3};
  const int64_t image_shape[] = {1, SIZE, SIZE};
  const sporkle_array weights = {laplacian, SPORKLE_FLOAT32, 4, filter_shape, NULL};
  const sporkle_array input = {disc, SPORKLE_FLOAT32, 3, image_shape, NULL};
  const sporkle_array output = {outline, SPORKLE_FLOAT32, 3, image_shape, NULL};
  sporkle_conv2d_options options = SPORKLE_CONV2D_DEFAULTS;
  options.same_padding = 1;
  options.activation = "relu";

  sporkle_device* device = NULL;
  sporkle_conv2d* conv = NULL;
  const int failed = sporkle_device_open(argc > 1 ? argv[1] : "auto", &device) ||
                     sporkle_conv2d_create(device, &weights, NULL, &options, &conv) ||
                     sporkle_conv2d_run(conv, &input, NULL, &output);
  sporkle_conv2d_free(conv);
  sporkle_device_free(device);
  if (failed) {
    (void)fprintf(stderr, "%s\n", sporkle_last_error());
    return 1;
  }

  for (int y = 0; y < SIZE; ++y) {
    for (int x = 0; x < SIZE; ++x) putchar(outline[y][x] > 0.5F ? '#' : '.');
    putchar('\n');
  }
  return 0;
}
