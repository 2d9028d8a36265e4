// What the two tiled algorithms share; tiles.glsl is its other half.
#pragma once

#include <cstdint>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/gpu/constants.hpp"
#include "ops/conv/problem.hpp"
#include "plan/cost_model.hpp"
#include "plan/operation.hpp"

namespace sporkle::conv {

/// A problem cut into tiles, whose sums advance `depth` terms at a step. Each sum is shared by
/// `splits` workgroups, and within each by `slices` sets of threads.
struct GpuBlocking {
  Problem problem;
  std::int64_t pixels;
  std::int64_t filters;
  std::int64_t depth;
  std::int64_t slices = 1;
  std::int64_t splits = 1;

  static GpuBlocking of(const Problem& problem, const plan::Configuration& configuration);
  /// With the algorithm's `own` parameters.
  [[nodiscard]] plan::Configuration configuration(const plan::Configuration& own) const;

  [[nodiscard]] std::int64_t steps() const { return ceil_div(problem.terms(), depth); }
  [[nodiscard]] std::int64_t split_steps() const { return ceil_div(steps(), splits); }
  [[nodiscard]] std::int64_t filter_tiles() const {
    return problem.groups * ceil_div(problem.filters, filters);
  }
  [[nodiscard]] std::int64_t tiles() const {
    return filter_tiles() * ceil_div(problem.pixels(), pixels);
  }
  /// With the padding to whole tiles.
  [[nodiscard]] std::int64_t packed_weights() const {
    return filter_tiles() * filters * steps() * depth;
  }
  [[nodiscard]] std::size_t scratch_bytes() const {
    return splits == 1 ? 0 : static_cast<std::size_t>(splits * problem.outputs()) * sizeof(float);
  }

  /// The values of `splits` that are worth trying, if no workgroup may take over `most_steps`.
  [[nodiscard]] std::vector<std::int64_t> split_choices(std::int64_t most_steps,
                                                        const hal::Capabilities& device) const;

  /// `extra`, and the tile's size.
  [[nodiscard]] Constants constants(Constants extra) const;

  /// Of the multiplying launch, and of adding up the splits if there are any.
  [[nodiscard]] double predict_seconds(const plan::Workload& multiplying,
                                       const hal::Machine& machine) const;
  /// `pack` writes one of the packed words per thread.
  [[nodiscard]] plan::Recipe recipe(const hal::GlslSource& pack, std::int64_t packed_words,
                                    const hal::GlslSource& multiply,
                                    const plan::Workload& multiplying,
                                    const hal::Capabilities& device) const;
};

/// A launch in which each thread makes so many independent accesses of `access_bytes`.
plan::Workload streaming(std::int64_t threads, std::int64_t accesses,
                         std::size_t access_bytes = sizeof(float));

}  // namespace sporkle::conv
