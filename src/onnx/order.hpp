// The order in which a graph's nodes run.
#pragma once

#include <vector>

#include "onnx/document.hpp"

namespace sporkle::model {

/// The nodes that those outputs need, each after those that it or its subgraphs read. Throws
/// InputError for a cycle, and for a value that is defined twice.
std::vector<const onnx::Node*> needed_nodes(const onnx::Region& region,
                                            const std::vector<ModelPort>& outputs);

}  // namespace sporkle::model
