// Running an image-to-image model in overlapping tiles; see docs/models.md.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "sporkle/conv_options.hpp"
#include "sporkle/stream.hpp"
#include "sporkle/types.hpp"

namespace sporkle {

/// How one call is cut into tiles.
struct Tiling {
  Size2d tile = 0;    ///< As the model gets it, with its overlap.
  Size2d counts = 0;  ///< The rows and the columns of tiles.
  /// Whether the result is that of the whole image. If not, the tiles are blended.
  bool is_exact = false;
  std::map<std::string, Shape> input_shapes{};   ///< Of a tile, for each input that is cut.
  std::map<std::string, Shape> output_shapes{};  ///< Of the whole.
};

struct TileOptions {
  /// Only if the image would not fit, and only if that gives the whole image's result.
  static constexpr std::int64_t kWhenNeeded = 0;
  /// In tiles that need little memory, even if they must be blended.
  static constexpr std::int64_t kAuto = -1;

  /// One of those two, or the most pixels along a tile's side. A size that the model fixes wins.
  std::int64_t side = kWhenNeeded;
  StreamOptions stream{};
  /// Is told how many tiles are done, on the caller's thread. An exception from it ends the call.
  std::function<void(const Tiling&, std::int64_t done)> progress{};
};

}  // namespace sporkle
