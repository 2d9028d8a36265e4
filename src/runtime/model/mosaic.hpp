// How an image is cut into tiles, and how their results are put together.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "sporkle/array.hpp"
#include "sporkle/conv_options.hpp"

namespace sporkle::model {

/// The tiles along one axis of an output.
struct OutputCuts {
  /// Where one tile's result gives way to the next's, over `fade` positions on each side.
  struct Seam {
    std::int64_t at = 0;
    std::int64_t fade = 0;
  };

  std::size_t axis = 0;
  std::vector<std::int64_t> offsets{};  ///< Where each tile's result begins in the whole.
  std::vector<Seam> seams{};            ///< One more than the tiles: the whole's ends count.
};

/// The tiles along the rows or the columns of an image. They all have one length.
struct Cuts {
  std::int64_t tile = 0;
  std::vector<std::int64_t> offsets{0};
  std::map<std::string, OutputCuts> outputs{};  ///< Empty if there is one tile.
};

/// The tiles of one call, which are numbered row by row.
struct Mosaic {
  std::map<std::string, std::size_t> images;  ///< The inputs to cut, with the axes of their rows.
  std::array<Cuts, 2> cuts;
  bool is_exact = false;
  std::map<std::string, Shape> output_shapes{};

  [[nodiscard]] Size2d tile() const { return {cuts[0].tile, cuts[1].tile}; }
  [[nodiscard]] std::int64_t count() const {
    return std::ssize(cuts[0].offsets) * std::ssize(cuts[1].offsets);
  }

  /// A tile of the input of that name.
  [[nodiscard]] ArrayView cut(const std::string& name, const ArrayView& image,
                              std::int64_t number) const;
  /// Puts a tile's dense result into the whole output of that name. Unless the mosaic is exact, it
  /// adds, so the whole must begin as zeros.
  void paste(const std::string& name, const ArrayView& result, std::int64_t number,
             Array& whole) const;
};

/// The part of an image from `corner`, where `rows` is the axis of its rows.
ArrayView window_of(const ArrayView& image, std::size_t rows, Size2d corner, Size2d size);

}  // namespace sporkle::model
