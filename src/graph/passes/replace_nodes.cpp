#include <utility>

#include "graph/passes/passes.hpp"

namespace sporkle::model {

void replace_nodes(Graph& graph,
                   const std::function<std::optional<Id>(Builder&, const Node&)>& replace) {
  Budget budget;
  budget.grant(SIZE_MAX / 2);  // Lowering has bounded the constants, which are only converted here.
  Builder builder(graph, constant_folder(budget, true), budget);
  for (const Node& node : std::exchange(graph.nodes, {})) {
    builder.set_name(node.name);
    if (const std::optional<Id> result = replace(builder, node)) {
      ensure(graph.nodes.back().output() == *result, "a replacement ends in a node");
      graph.nodes.back().outputs = node.outputs;
    } else {
      graph.nodes.push_back(node);
    }
  }
  graph.sweep();
}

}  // namespace sporkle::model
