// Where a layer's tensors lie when they are parts of larger ones.
#pragma once

#include <cstdint>

namespace sporkle::linalg {

/// The channels of an NHWC tensor, as some of those of a wider one. Both numbers are multiples of
/// whichever of 8, 4 and 2 divides the count of channels, so vectors stay aligned.
struct Slice {
  std::int64_t offset = 0;
  std::int64_t pitch = 0;  ///< Elements from one pixel to the next. Zero if the tensor is dense.

  [[nodiscard]] std::int64_t pitch_for(std::int64_t channels) const {
    return pitch != 0 ? pitch : channels;
  }
  bool operator==(const Slice&) const = default;
};

/// Spreads each pixel's sums over a block of pixels, as DepthToSpace does, and crops that image.
/// The filters are in the order [row in the block][column in it][channel].
struct Shuffle {
  struct Side {
    std::int64_t block = 1;
    std::int64_t before = 0;  ///< So many are cropped, as at the other end.
    std::int64_t after = 0;

    [[nodiscard]] std::int64_t extent(std::int64_t outputs) const {
      return (outputs * block) - before - after;
    }
    bool operator==(const Side&) const = default;
  };

  /// What the channels must be a multiple of, so that no vector of sums lies in two pixels.
  static constexpr std::int64_t kChannelGrain = 8;

  Side y{};
  Side x{};

  [[nodiscard]] std::int64_t phases() const { return y.block * x.block; }
  bool operator==(const Shuffle&) const = default;
};

}  // namespace sporkle::linalg
