#include "ops/conv/cpu/panel.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "ops/conv/cpu/epilogue.hpp"

namespace sporkle::conv {

double multiply_cycles(const SimdKernels& simd, std::int64_t vectors, std::int64_t pixels,
                       std::int64_t terms) {
  constexpr double kMultiplyAddLatency = 4;
  constexpr double kBlockStart = 30;
  constexpr double kCallStart = 40;
  const auto blocks = static_cast<double>(
      ceil_div(pixels, pixels_in_registers(static_cast<int>(vectors), simd.max_vectors)));
  const double block_pixels = static_cast<double>(pixels) / blocks;
  const double multiply_adds = block_pixels * static_cast<double>(vectors) / 2;
  const double loads = (block_pixels + static_cast<double>(vectors) + 2) / 2;
  const double per_term = std::max({multiply_adds, loads, kMultiplyAddLatency}) + (loads / 8);
  return kCallStart + (blocks * ((per_term * static_cast<double>(terms)) + kBlockStart));
}

double weights_fetched(double weights, double scratch, std::int64_t tiles, std::int64_t groups,
                       const hal::Machine& machine) {
  const bool stay =
      (weights + scratch) * sizeof(float) <= static_cast<double>(machine.private_bytes);
  return stay ? weights / static_cast<double>(std::min(tiles, ceil_div(groups, machine.cores)))
              : weights;
}

PanelRuns::Share PanelRuns::at(std::int64_t workgroup) const {
  const std::int64_t run = workgroup / tiles;
  const std::int64_t group = run / per_group();
  const std::int64_t first = run % per_group() * length;
  return {workgroup % tiles, group, first, std::min(length, panels.per_set() - first),
          ((group * panels.per_set()) + first) * panels.floats_each()};
}

void finish_panel(const SimdKernels& simd, const Problem& problem, const Panels& panels,
                  const Tile& tile, const PanelSums& sums,
                  const hal::NativeKernel::Buffers& buffers, float* spare) {
  const std::int64_t width = panels.width;
  const SumBlock block{.values = sums.values,
                       .layout = Layout::nhwc,
                       .strides = {0, 1, sums.pitch * width, width},
                       .floats = tile.height * sums.pitch * width,
                       .first_filter = (sums.group * problem.filters) + (sums.panel * width),
                       .filters = std::min(width, problem.filters - (sums.panel * width))};
  finish(simd, problem, tile, block, buffers, spare);
}

}  // namespace sporkle::conv
