// From ONNX's nodes to a graph.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "graph/builder.hpp"
#include "onnx/network.hpp"

namespace sporkle::model {

/// Every input, by name: its shape or, if it is to be a constant, its values.
using Signature = std::map<std::string, std::variant<Shape, Constant>>;

/// Lowers node after node, folding as it goes, since shapes depend on constants and these on
/// shapes. Throws InputError if the shapes do not suit the network.
Graph lower(const Network& network, const Signature& signature, bool folds_weights);

}  // namespace sporkle::model
