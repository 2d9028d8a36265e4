// Small networks with random weights, for trying a device where there are no files.
#pragma once

#include <string>
#include <vector>

#include "sporkle/model_info.hpp"

namespace sporkle::cli {

struct SampleNetwork {
  std::string name;
  ModelSource (*make)();  ///< Its inputs have fixed shapes.
};

/// A residual network, one of depthwise blocks, and a transformer.
std::vector<SampleNetwork> sample_networks();

}  // namespace sporkle::cli
