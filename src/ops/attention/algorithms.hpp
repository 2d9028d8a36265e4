#pragma once

#include "ops/attention/problem.hpp"
#include "plan/algorithm.hpp"

namespace sporkle::attention {

using Algorithm = plan::Algorithm<Problem>;

Algorithm cpu_tiled();
Algorithm cpu_streaming();
Algorithm gpu_tiled();
Algorithm gpu_streaming();
/// On matrix units. The first needs MatrixUnits::has_mma_layout, and the second does not.
Algorithm gpu_matrix_registers();
Algorithm gpu_matrix_tiled();
Algorithm portable_streaming();

/// Refuses a problem for which the algorithm has no configuration.
template <auto kConfigurations>
std::string refuse_without(const Problem& problem, const hal::Capabilities& device) {
  if (!kConfigurations(problem, device).empty()) return {};
  return fmt::format("it has no tile for {} keys of {} on this device", problem.keys,
                     problem.depth);
}

}  // namespace sporkle::attention
