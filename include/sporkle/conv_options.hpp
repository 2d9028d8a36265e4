#pragma once

#include <cstdint>
#include <string>

#include "sporkle/activation.hpp"
#include "sporkle/types.hpp"

namespace sporkle {

/// A value for each image axis. One number stands for both.
struct Size2d {
  std::int64_t height;
  std::int64_t width;

  constexpr Size2d(std::int64_t both) : height(both), width(both) {}
  constexpr Size2d(std::int64_t along_height, std::int64_t along_width)
      : height(along_height), width(along_width) {}

  bool operator==(const Size2d&) const = default;
};

/// Zeros around the image: `1`, `{rows, columns}`, `{top, left, bottom, right}` or `same()`.
struct Padding {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t bottom = 0;
  std::int64_t right = 0;
  bool is_same = false;

  constexpr Padding(std::int64_t all = 0) : Padding(all, all) {}
  constexpr Padding(std::int64_t rows, std::int64_t columns)
      : Padding(rows, columns, rows, columns) {}
  constexpr Padding(std::int64_t above, std::int64_t before, std::int64_t below, std::int64_t after)
      : top(above), left(before), bottom(below), right(after) {}

  /// Enough for ceil(size / stride) outputs; an odd zero goes last (ONNX's SAME_UPPER).
  static constexpr Padding same() {
    Padding padding;
    padding.is_same = true;
    return padding;
  }

  bool operator==(const Padding&) const = default;
};

struct Conv2dOptions {
  Size2d stride = 1;
  Padding padding{};
  Size2d dilation = 1;
  std::int64_t groups = 1;
  Activation activation{};
  Layout layout = Layout::nchw;  ///< Of the input, the residual and the output.
  Precision precision = Precision::strict;
  std::string algorithm{};  ///< Forces one by name. Empty: Sporkle chooses.
};

}  // namespace sporkle
