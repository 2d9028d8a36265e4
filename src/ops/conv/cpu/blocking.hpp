// How implicit-gemm and tap-gemm cut up a convolution. A workgroup takes one tile and a run of
// filter panels, and walks the channels in chunks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/conv/cpu/panel.hpp"
#include "ops/conv/cpu/patch.hpp"
#include "plan/cost_model.hpp"
#include "plan/operation.hpp"

namespace sporkle::conv {

struct Blocking {
  static constexpr std::int64_t kMaxTilePixels = 512;

  TileGrid grid;
  std::int64_t vectors;   ///< Per panel.
  std::int64_t panels;    ///< Per workgroup.
  std::int64_t channels;  ///< Per chunk.

  static Blocking from(const plan::Configuration& configuration, const Problem& problem);
  [[nodiscard]] plan::Configuration configuration() const;

  /// Its channels are neighbours, unless the input is NCHW and transposing it would not pay.
  [[nodiscard]] Patch patch(const Problem& problem) const;
};

/// As many channels as keep a panel's weights for so many `taps` within `bytes`, in whole lines
/// where possible.
std::int64_t chunk_channels(std::int64_t channels, std::int64_t taps, std::int64_t panel_width,
                            std::size_t bytes);

/// For the cost model: cycles for each row of a patch, and for each of its elements.
constexpr double kPerLoadedRow = 3;
inline double cycles_per_loaded(const Patch& patch) {
  return patch.gathers() ? 1.0 : 0.3;
}

/// What one workgroup does. Inputs and outputs are in floats.
struct BlockWork {
  double cycles;
  double inputs;
  double outputs;
};

plan::Workload blocked_workload(const Problem& problem, const PanelRuns& runs,
                                const BlockWork& work, const hal::Machine& machine);

}  // namespace sporkle::conv
