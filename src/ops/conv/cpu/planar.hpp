// The convolution with vectors along the rows of each channel's plane, and the weights broadcast.
// That suits groups with too few filters to fill a vector, and spares NCHW outputs a transposition.
// NHWC is transposed on the way in and out, a bundle of groups at a time.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/conv/cpu/pack.hpp"
#include "ops/conv/cpu/patch.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {

/// A workgroup's share, and the sizes that follow from it.
struct PlanarTiling {
  /// It takes part of a group's filters only if a bundle is one group.
  struct Share {
    TileGrid grid;
    std::int64_t bundles;
    std::int64_t filters;  ///< All of a group's, or whole panels.
  };

  /// Enough groups to use whole lines of an NHWC tensor.
  static std::int64_t bundle_of(const Problem& problem);
  static std::int64_t panel_width(std::int64_t filters);

  PlanarTiling(Problem flat, const Share& chosen, const SimdKernels& kernels);

  [[nodiscard]] std::int64_t count_spans(std::int64_t height, std::int64_t width) const;
  /// The part of the scratch memory that the products use.
  [[nodiscard]] std::size_t working_bytes() const;
  [[nodiscard]] std::size_t scratch_bytes() const;
  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const;

  Problem problem;
  Share share;
  const SimdKernels& simd;
  bool transposes_input;
  bool transposes_output;
  std::optional<Clamp> clamp;  ///< If sums go straight from the registers to the output.
  std::int64_t bundle;         ///< In groups, as is the next.
  std::int64_t run;
  std::int64_t channels;  ///< Of a bundle, as is the next.
  std::int64_t filters;
  Patch patch;
  bool rows_join;  ///< In the patch and in the output, so that a span may cross them.
  std::int64_t max_spans;
  std::int64_t sum_floats;
  Panels panels;
};

plan::Recipe planar_recipe(const PlanarTiling& tiling, const hal::Capabilities& device);

}  // namespace sporkle::conv
