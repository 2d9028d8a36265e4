#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/passes/passes.hpp"

namespace sporkle::model {

void delay_weights(Graph& graph) {
  const std::size_t count = graph.nodes.size();
  std::vector<bool> is_fixed(graph.values.size());
  const auto reads_only_constants = [&](const Node& node) {
    return std::ranges::all_of(node.inputs,
                               [&](Id id) { return is_fixed[id] || graph.values[id].constant; });
  };
  for (const Node& node : graph.nodes) {
    for (const Id output : node.outputs) is_fixed[output] = reads_only_constants(node);
  }

  // Each is the place of the first node that needs it and stays where it is.
  std::vector<std::size_t> values_due(graph.values.size(), count);
  std::vector<std::size_t> nodes_due(count, count);
  for (std::size_t index = count; index-- > 0;) {
    const Node& node = graph.nodes[index];
    std::size_t& due = nodes_due[index];
    for (const Id output : node.outputs)
      due = std::min(due, is_fixed[output] ? values_due[output] : index);
    for (const Id input : node.inputs) values_due[input] = std::min(values_due[input], due);
  }

  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return nodes_due[index]; });
  std::vector<Node> nodes;
  nodes.reserve(count);
  for (const std::size_t index : order) nodes.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(nodes);
}

}  // namespace sporkle::model
