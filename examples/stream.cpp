// Finds the edges in each frame of a made-up film, with frames written and read in place.
#include <algorithm>
#include <cstdio>
#include <sporkle/sporkle.hpp>
#include <vector>

int main() {
  constexpr int kFrames = 100;
  constexpr int kSize = 128;
  const sporkle::Shape frame_shape{1, 1, kSize, kSize};
  const std::vector<float> step{-1, 1};
  const sporkle::Conv2d edges(sporkle::Device("auto"), {step, {1, 1, 2, 1}});

  const sporkle::Stream stream = edges.stream();
  int frames = 0;
  int edges_found = 0;
  stream.run(
      [&] {  // A bright area that shrinks by a row with each frame.
        sporkle::Stream::Slot slot = stream.acquire(frame_shape);
        const std::span<float> pixels = slot.values<float>();
        const auto edge = pixels.begin() + (std::ptrdiff_t{kSize} * ++frames);
        std::fill(pixels.begin(), edge, 0.0F);
        std::fill(edge, pixels.end(), 1.0F);
        slot.submit();
        return frames < kFrames;
      },
      [&](const sporkle::Stream::Result& result) {
        if (result.values<float>()[kSize * result.batch()] == 1) ++edges_found;
      });
  std::printf("the edge was where it should be in %d of %d frames\n", edges_found, frames);
  return edges_found == kFrames ? 0 : 1;
}
