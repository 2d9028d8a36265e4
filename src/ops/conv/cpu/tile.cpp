#include "ops/conv/cpu/tile.hpp"

#include <algorithm>
#include <utility>

#include "core/math.hpp"

namespace sporkle::conv {

std::int64_t even_part(std::int64_t total, std::int64_t most) {
  return ceil_div(total, ceil_div(total, most));
}

std::int64_t nearest_even_part(std::int64_t total, std::int64_t wanted, std::int64_t unit) {
  const std::int64_t units = ceil_div(total, unit);
  const std::int64_t part = ceil_div(wanted, unit);
  if (even_part(units, part) == part) return part * unit;
  return ceil_div(units, std::max<std::int64_t>((units + (part / 2)) / part, 1)) * unit;
}

std::int64_t TileGrid::count(const Problem& problem) const {
  return problem.batch * ceil_div(problem.y.output, height) * ceil_div(problem.x.output, width);
}

Tile TileGrid::at(const Problem& problem, std::int64_t index) const {
  const std::int64_t across = ceil_div(problem.x.output, width);
  const std::int64_t down = ceil_div(problem.y.output, height);
  const std::int64_t x = index % across * width;
  const std::int64_t y = index / across % down * height;
  return {index / across / down, y, x, std::min(height, problem.y.output - y),
          std::min(width, problem.x.output - x)};
}

std::vector<TileGrid> tile_grids(const Problem& problem, std::int64_t max_pixels,
                                 std::int64_t long_row) {
  constexpr std::int64_t kFewestPixels = 12;
  std::vector<TileGrid> grids;
  for (std::int64_t pixels = kFewestPixels; pixels <= max_pixels; pixels += pixels / 4) {
    const std::int64_t widest = std::max(std::min(pixels, long_row), pixels / problem.y.output);
    const std::int64_t width = even_part(problem.x.output, widest);
    const TileGrid grid{even_part(problem.y.output, pixels / width), width};
    if (grids.empty() || grid != grids.back()) grids.push_back(grid);
  }
  return grids;
}

Problem flattened(Problem problem) {
  if (!problem.y.is_pointwise() || !problem.x.is_pointwise() || problem.shuffle.phases() > 1)
    return problem;
  std::int64_t length = problem.y.input * problem.x.input;
  if (problem.input_layout == Layout::nhwc && problem.output_layout == Layout::nhwc) {
    length *= problem.batch;
    problem.batch = 1;
  }
  problem.y = {};
  problem.x = {.input = length, .output = length};
  return problem;
}

Box make_box(Layout layout, const ImageAxes& extents, const ImageAxes& tensor_strides,
             const ImageAxes& scratch_strides) {
  const auto ordered = [&](const ImageAxes& axes) {
    return layout == Layout::nchw ? std::array{axes.channels, axes.height, axes.width}
                                  : std::array{axes.height, axes.width, axes.channels};
  };
  Box box{ordered(extents), ordered(tensor_strides), ordered(scratch_strides)};
  for (const std::size_t outer : {0U, 1U}) {
    const auto follows = [&](const auto& strides) {
      return strides[outer] == box.extents[outer + 1] * strides[outer + 1];
    };
    if (follows(box.scratch_strides) && follows(box.tensor_strides))
      box.extents[outer + 1] *= std::exchange(box.extents[outer], 1);
  }
  return box;
}

}  // namespace sporkle::conv
