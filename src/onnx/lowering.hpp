// From a network's instructions to the graph of one segment.
#pragma once

#include <cstddef>

#include "onnx/environment.hpp"

namespace sporkle::model {

struct Lowered {
  Graph graph;
  Segment segment;
};

/// Lowers instruction after instruction from `position`, folding as it goes, since shapes depend on
/// constants and these on shapes. The graph serves all variables of this form that pass its guards.
/// Throws InputError if they do not suit the network.
Lowered lower(const Network& network, std::size_t position, const Variables& variables,
              bool folds_weights, Varying varying);

}  // namespace sporkle::model
