// A depthwise convolution between float32 NCHW tensors, with no copy in or out, for the usual
// square windows.
#pragma once

#include <vector>

#include "ops/conv/problem.hpp"
#include "plan/algorithm.hpp"

namespace sporkle::conv {

/// None, if the problem is not of that kind. Their first parameter is "rows".
std::vector<plan::Estimate> in_place_plane_configurations(const Problem& problem,
                                                          const hal::Capabilities& device);

plan::Recipe in_place_plane_recipe(const Problem& problem, const plan::Configuration& configuration,
                                   const hal::Capabilities& device);

}  // namespace sporkle::conv
