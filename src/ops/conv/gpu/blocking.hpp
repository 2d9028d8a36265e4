// What the two tiled algorithms share; tiles.glsl is its other half.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/gpu/constants.hpp"
#include "ops/conv/gpu/split_k.hpp"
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
  /// Into how many blocks of at most `terms` a thread's share of a sum falls.
  [[nodiscard]] std::int64_t blocks(std::int64_t terms) const {
    return ceil_div(split_steps(), std::max<std::int64_t>(terms * slices / depth, 1));
  }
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
  [[nodiscard]] SplitK split_k() const { return {problem, splits}; }

  /// The values of `splits` that are worth trying, if no workgroup may take over `most_steps`.
  [[nodiscard]] std::vector<std::int64_t> split_choices(std::int64_t most_steps,
                                                        const hal::Capabilities& device) const;

  /// `extra`, and the tile's size.
  [[nodiscard]] Constants constants(Constants extra) const;

  /// `pack` writes one of the packed words per thread.
  [[nodiscard]] plan::Recipe recipe(const hal::GlslSource& pack, std::int64_t packed_words,
                                    const hal::GlslSource& multiply,
                                    const plan::Workload& multiplying,
                                    const hal::Capabilities& device) const;
};

}  // namespace sporkle::conv
