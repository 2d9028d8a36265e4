// The rectangles of output pixels into which the CPU's algorithms cut a convolution.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/conv/cpu/simd.hpp"
#include "ops/conv/problem.hpp"

namespace sporkle::conv {

/// The size of equal parts of `total`, none larger than `most`.
std::int64_t even_part(std::int64_t total, std::int64_t most);

/// The size of equal parts of `total` that is nearest to `wanted`, in whole `unit`s. It lets a
/// blocking that was chosen for one size serve a similar one.
std::int64_t nearest_even_part(std::int64_t total, std::int64_t wanted, std::int64_t unit = 1);

struct Tile {
  std::int64_t image;
  std::int64_t y;
  std::int64_t x;
  std::int64_t height;
  std::int64_t width;

  [[nodiscard]] std::int64_t pixels() const { return height * width; }
};

/// Covers the batch with tiles of this size, which are cut short at the edges.
struct TileGrid {
  std::int64_t height;
  std::int64_t width;

  [[nodiscard]] std::int64_t pixels() const { return height * width; }
  [[nodiscard]] std::int64_t count(const Problem& problem) const;
  [[nodiscard]] Tile at(const Problem& problem, std::int64_t index) const;
  /// The nearest grid that covers the problem evenly.
  [[nodiscard]] TileGrid evened(const Problem& problem) const {
    return {nearest_even_part(problem.y.output, height),
            nearest_even_part(problem.x.output, width)};
  }

  bool operator==(const TileGrid&) const = default;
};

/// Evenly sized grids whose tiles have from a few up to `max_pixels` pixels. Tiles are wide, so
/// that rows are copied in long runs; but past a `long_row`, height is worth more, since it shares
/// the rows above and below.
std::vector<TileGrid> tile_grids(const Problem& problem, std::int64_t max_pixels,
                                 std::int64_t long_row = 64);

/// The same problem with its pixels in one long row, if it is pointwise and rows mean nothing.
Problem flattened(Problem problem);

/// A block of channels, rows and columns, ordered for the scratch's `layout` and with contiguous
/// axes merged.
Box make_box(Layout layout, const ImageAxes& extents, const ImageAxes& tensor_strides,
             const ImageAxes& scratch_strides);

}  // namespace sporkle::conv
