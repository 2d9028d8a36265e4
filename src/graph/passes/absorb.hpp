// What the passes that move work into a convolution share.
#pragma once

#include "graph/graph.hpp"

namespace sporkle::model {

/// The convolution behind an argument of a Map, if nothing else reads it, it has no activation yet,
/// and the Map does not broadcast it.
inline const Node* open_convolution(const Graph& graph, const Uses& uses, const Node& map,
                                    std::size_t argument) {
  const Id id = map.argument(argument);
  const Node* const node = uses.sole_producer<Convolve>(id);
  const bool is_open = node != nullptr && is_storage(graph.values[id].dtype) &&
                       graph.values[id].shape == graph.values[map.output()].shape &&
                       node->as<Convolve>()->activation.kind == Activation::Kind::none;
  return is_open ? node : nullptr;
}

/// Puts the convolution in the Map's place, where all that either reads is ready. A Map that is
/// wider is part of one operator, whose other parts read any dtype.
inline void absorb(Graph& graph, Node& map, Node convolution) {
  graph.values[map.output()].dtype = graph.values[convolution.output()].dtype;
  convolution.outputs = map.outputs;
  map = std::move(convolution);
}

}  // namespace sporkle::model
