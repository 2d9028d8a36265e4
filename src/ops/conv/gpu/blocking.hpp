// What the two tiled algorithms share; tiles.glsl is its other half.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/gpu/arguments.hpp"
#include "ops/conv/problem.hpp"
#include "plan/algorithm.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {

/// A problem cut into tiles, whose sums advance `depth` terms at a step. Each sum is shared by
/// `splits` workgroups, and within each by `slices` sets of threads.
struct GpuBlocking {
  const Problem& problem;
  std::int64_t block_terms;  ///< The most that a thread sums from zero.
  std::int64_t pixels;
  std::int64_t filters;
  std::int64_t depth;
  std::int64_t slices = 1;
  std::int64_t splits = 1;

  // How the weights are packed; see panels.glsl.
  std::int64_t panel_filters = filters;
  std::int64_t panel_depth = depth;

  /// If given, it holds for any count of splits, so that one shader serves them all.
  std::optional<linalg::Summation> fixed_summation{};

  static GpuBlocking of(const Problem& problem, std::int64_t block_terms,
                        const plan::Configuration& configuration);
  /// With the algorithm's `own` parameters.
  [[nodiscard]] plan::Configuration configuration(
      std::initializer_list<plan::Configuration::Parameter> own) const;

  [[nodiscard]] std::int64_t steps() const { return ceil_div(problem.terms(), depth); }
  [[nodiscard]] std::int64_t split_steps() const { return ceil_div(steps(), splits); }
  /// Into how many blocks a thread's share of a sum falls.
  [[nodiscard]] std::int64_t blocks() const {
    return ceil_div(split_steps(), std::max<std::int64_t>(block_terms * slices / depth, 1));
  }
  [[nodiscard]] linalg::Summation summation() const {
    return fixed_summation ? *fixed_summation : linalg::summation_for(blocks());
  }
  [[nodiscard]] std::int64_t tiles() const {
    return problem.groups * ceil_div(problem.filters, filters) * ceil_div(problem.pixels(), pixels);
  }
  /// With the padding to whole panels.
  [[nodiscard]] std::int64_t packed_weights() const {
    return problem.groups * round_up(problem.filters, panel_filters) *
           round_up(problem.terms(), panel_depth);
  }
  [[nodiscard]] linalg::SplitK split_k() const { return conv::split_k(problem, splits); }

  /// The values of `splits` that are worth trying, if no workgroup may take over `most_steps`.
  [[nodiscard]] std::vector<std::int64_t> split_choices(std::int64_t most_steps,
                                                        const hal::Capabilities& device) const;

  /// Takes the best of those that need no other shader, and gives its time, if there is one.
  /// `predict` gives the time as the blocking then stands.
  template <class Predict>
  std::optional<double> refit(std::int64_t most_steps, const hal::Capabilities& device,
                              const Predict& predict) {
    std::optional<double> least;
    std::int64_t best = splits;
    for (const std::int64_t choice : kindred_splits(most_steps, device)) {
      splits = choice;
      if (const double seconds = predict(); !least || seconds < *least) {
        least = seconds;
        best = choice;
      }
    }
    splits = best;
    return least;
  }

  /// Those of the `estimates` whose tiles can read the weights as this packs them, changed so that
  /// they do.
  [[nodiscard]] std::vector<plan::Estimate> sharing(std::vector<plan::Estimate> estimates) const;

  /// `pack` writes one of the packed words per thread. This adds the tile's size to both shaders.
  [[nodiscard]] plan::Recipe recipe(linalg::Arguments& pack, std::int64_t packed_words,
                                    linalg::Arguments& multiply, const plan::Workload& multiplying,
                                    const hal::Capabilities& device, plan::Sizes sizes) const;

 private:
  [[nodiscard]] std::vector<std::int64_t> kindred_splits(std::int64_t most_steps,
                                                         const hal::Capabilities& device) const;
};

/// Algorithm::fit, for an algorithm whose `Tiling` has a `blocking`.
template <class Tiling>
std::optional<plan::Estimate> fit_tiling(const Problem& problem, const plan::Configuration& like,
                                         const hal::Capabilities& device) {
  Tiling tiling = Tiling::of(problem, like, device);
  const std::optional<double> seconds = tiling.blocking.refit(
      tiling.most_steps(device), device, [&] { return tiling.predict_seconds(device.machine); });
  if (!seconds) return std::nullopt;
  return plan::Estimate{tiling.configuration(), *seconds};
}

/// Algorithm::relatives, for such an algorithm with these configurations.
template <class Tiling, auto kConfigurations>
std::vector<plan::Estimate> relative_tilings(const Problem& problem,
                                             const plan::Configuration& owner,
                                             const hal::Capabilities& device) {
  return Tiling::of(problem, owner, device).blocking.sharing(kConfigurations(problem, device));
}

}  // namespace sporkle::conv
