// What the passes that move work into a convolution share.
#pragma once

#include <optional>
#include <vector>

#include "graph/view.hpp"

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

/// The value of a constant at each place along an axis of `shape`, if it varies along no other.
inline std::optional<std::vector<double>> along_axis(const Graph& graph, Id id, const Dims& shape,
                                                     std::size_t axis) {
  const std::optional<Constant>& values = graph.values[id].constant;
  if (!values) return std::nullopt;
  const Dim stride = View::dense(graph.values[id].shape).broadcast(shape).strides[axis];
  if (values->size() != (stride == 0 ? 1 : shape[axis].hint())) return std::nullopt;
  std::vector<double> result(static_cast<std::size_t>(shape[axis].hint()));
  for (std::int64_t place = 0; double& value : result) value = values->at(place++ * stride.hint());
  return result;
}

/// The same for each filter of a convolution.
inline std::optional<std::vector<float>> per_filter(const Graph& graph, const Node& convolution,
                                                    Id id) {
  const Convolve& convolve = *convolution.as<Convolve>();
  const Dims& output = graph.values[convolution.output()].shape;
  const auto channels = along_axis(graph, id, output, convolve.filter_axis(output.size()));
  if (!channels) return std::nullopt;
  std::vector<float> result;
  for (std::int64_t phase = 0; phase < convolve.shuffle.phases(); ++phase) {
    for (const double value : *channels) result.push_back(static_cast<float>(value));
  }
  return result;
}

/// Puts the convolution in the Map's place, where all that either reads is ready. A Map that is
/// wider is part of one operator, whose other parts read any dtype.
inline void absorb(Graph& graph, Node& map, Node convolution) {
  graph.values[map.output()].dtype = graph.values[convolution.output()].dtype;
  convolution.outputs = map.outputs;
  map = std::move(convolution);
}

}  // namespace sporkle::model
