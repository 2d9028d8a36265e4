// A document that has been found sound and supported, as far as can be told without shapes.
#pragma once

#include <set>
#include <string>

#include "onnx/document.hpp"

namespace sporkle::model {

struct Network : onnx::Document {
  /// Keeps the nodes that the outputs need, each after those that it reads. Throws InputError for
  /// an inconsistent graph, or with one list of all that is not supported.
  explicit Network(onnx::Document document);

  /// The inputs whose values decide shapes, such as a Reshape's second. They stay on the host.
  std::set<std::string> parameters;
};

/// The nodes in order, without those that nothing needs.
void sort_nodes(onnx::Document& document);

/// Fills in the parameters.
void require_supported(Network& network);

}  // namespace sporkle::model
