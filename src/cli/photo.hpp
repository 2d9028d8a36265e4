// From an image file to a model's input.
#pragma once

#include <optional>
#include <string>

#include "cli/command.hpp"
#include "sporkle/array.hpp"
#include "sporkle/conv_options.hpp"
#include "sporkle/model_info.hpp"

namespace sporkle::cli {

/// Where a photo's pixels lie in the image that the model gets, which may have padding around them.
struct Placement {
  Size2d canvas = 0;
  Size2d corner = 0;
  Size2d size = 0;

  /// The part of an output image that stands for the photo.
  [[nodiscard]] ArrayView part_of(const ArrayView& output) const;
};

/// An image as a model's input.
struct Photo {
  Array values;
  Placement placement;
};

struct PhotoOptions {
  std::optional<std::string> resize;
  std::optional<std::string> crop;
  std::optional<std::string> mean;
  std::optional<std::string> deviation;
  std::optional<std::string> pad_to;
  bool is_imagenet = false;
  bool is_letterboxed = false;
  bool is_bgr = false;
  bool is_tiled = false;  ///< A size that the model fixes is then a tile's, and not the image's.

  void declare(Command& command);
  [[nodiscard]] bool any() const {
    return resize || crop || mean || deviation || pad_to || is_imagenet || is_letterboxed || is_bgr;
  }

  /// Refuses what no image could suit.
  void check(const ModelPort& port) const;
  /// In the port's layout, and of its channels and size where it fixes them.
  [[nodiscard]] Photo load(const std::string& path, const ModelPort& port) const;
};

constexpr std::int64_t next_multiple(std::int64_t extent, std::int64_t step) {
  return (extent + step - 1) / step * step;
}

/// The axis of an image's rows, in its likely layout. Its columns are the next.
std::size_t row_axis(const Shape& shape);
/// A copy of an image with its first and third channels exchanged, if it has three or four.
Array with_red_and_blue_swapped(const ArrayView& image, Layout layout);

}  // namespace sporkle::cli
