// What the algorithms that multiply by panels of weights share.
#pragma once

#include <cstdint>

#include "core/math.hpp"
#include "device/source.hpp"
#include "ops/conv/cpu/pack.hpp"
#include "ops/conv/cpu/simd.hpp"
#include "ops/conv/cpu/tile.hpp"

namespace sporkle::conv {

/// For the cost model: cycles for each stored row whose ends share cache lines with other cores'.
constexpr double kPerStoredRow = 48;

/// For the cost model: one call of multiply_panel.
double multiply_cycles(const SimdKernels& simd, std::int64_t vectors, std::int64_t pixels,
                       std::int64_t terms);

/// For the cost model: how many of its `weights` each of `groups` workgroups must fetch. Those that
/// fit in L2 beside its `scratch` stay there for a thread's next `tiles`. Sizes are in floats.
double weights_fetched(double weights, double scratch, std::int64_t tiles, std::int64_t groups,
                       const hal::Machine& machine);

/// Each workgroup takes one tile, and a run of one group's panels.
struct PanelRuns {
  struct Share {
    std::int64_t tile;
    std::int64_t group;
    std::int64_t first_panel;  ///< Within the group.
    std::int64_t panel_count;
    std::int64_t first_float;  ///< Of the packed weights.
  };

  Panels panels;
  std::int64_t length;  ///< In panels. A group's last run may be shorter.
  std::int64_t tiles;

  [[nodiscard]] std::int64_t filters() const { return length * panels.width; }
  [[nodiscard]] std::int64_t per_group() const { return ceil_div(panels.per_set(), length); }
  [[nodiscard]] std::int64_t workgroups() const { return panels.sets * per_group() * tiles; }
  /// Consecutive workgroups share their weights.
  [[nodiscard]] Share at(std::int64_t workgroup) const;
};

/// One panel's finished sums for a tile, as [row][column][filter].
struct PanelSums {
  float* values;
  std::int64_t pitch;  ///< Pixels from one row to the next.
  std::int64_t group;
  std::int64_t panel;  ///< Within the group.
};

/// Takes them through the epilogue. `spare` has room for as many.
void finish_panel(const SimdKernels& simd, const Problem& problem, const Panels& panels,
                  const Tile& tile, const PanelSums& sums,
                  const hal::NativeKernel::Buffers& buffers, float* spare);

}  // namespace sporkle::conv
