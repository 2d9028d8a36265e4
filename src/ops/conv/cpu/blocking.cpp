#include "ops/conv/cpu/blocking.hpp"

#include <algorithm>

#include "core/math.hpp"

namespace sporkle::conv {

Blocking Blocking::from(const plan::Configuration& configuration, const Problem& problem) {
  return {TileGrid{configuration["height"], configuration["width"]}.evened(problem),
          configuration["vectors"], configuration["panels"], configuration["channels"]};
}

plan::Configuration Blocking::configuration() const {
  return {{{"height", grid.height},
           {"width", grid.width},
           {"vectors", vectors},
           {"panels", panels},
           {"channels", channels}}};
}

Patch Blocking::patch(const Problem& problem) const {
  const Patch kept(problem, grid, channels, problem.input_layout);
  // Transposing walks across the planes, and ones of whole kibibytes share a few cache sets.
  constexpr std::size_t kKibibyte = 1024;
  const auto plane = static_cast<std::size_t>(problem.y.input * problem.x.input);
  const bool planes_collide = plane * size_of(problem.dtype) % kKibibyte == 0;
  if (kept.gathers() || channels < kLine || planes_collide) return kept;
  return {problem, grid, channels, Layout::nhwc};
}

std::int64_t chunk_channels(std::int64_t channels, std::int64_t taps, std::int64_t panel_width,
                            std::size_t bytes) {
  constexpr std::int64_t kFewestTerms = 128;  // Or starting each block would dominate.
  const auto terms = static_cast<std::int64_t>(bytes / sizeof(float)) / panel_width;
  const std::int64_t most = ceil_div(std::max(terms, kFewestTerms), taps);
  const std::int64_t even = even_part(channels, most);
  return std::min(channels, even > kLine / 2 ? round_up(even, kLine) : even);
}

plan::Workload blocked_workload(const Problem& problem, const PanelRuns& runs,
                                const BlockWork& work, const hal::Machine& machine) {
  // No configuration takes over half of L2.
  const double scratch = static_cast<double>(machine.private_bytes) / sizeof(float) / 2;
  const double weights = weights_fetched(as_double(runs.filters() * problem.terms()), scratch,
                                         runs.tiles, runs.workgroups(), machine);
  return {.groups = runs.workgroups(),
          .operations = work.cycles * machine.lanes,
          .bytes = (work.inputs + weights + (2 * work.outputs)) * sizeof(float),
          .footprint = problem.image_bytes()};
}

}  // namespace sporkle::conv
