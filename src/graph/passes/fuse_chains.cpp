#include <algorithm>

#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

using builtin::Chain;

// The Map that does the work of both, of which `second` alone reads `first`.
Node joined(const Node& first, const Node& second) {
  Node node{first.name, *second.as<Map>(), first.inputs, second.outputs};
  Chain chain = first.as<Map>()->chain;
  const std::size_t earlier = chain.links.size();
  const auto renumbered = [&](const Chain::Term& term) -> Chain::Term {
    if (term.is_link) return {true, earlier + term.index};
    const Id input = second.inputs[term.index];
    if (input == first.output()) return {earlier > 0, earlier > 0 ? earlier - 1 : 0};
    if (std::ranges::count(node.inputs, input) == 0) node.inputs.push_back(input);
    return {false,
            static_cast<std::size_t>(std::ranges::find(node.inputs, input) - node.inputs.begin())};
  };
  for (Chain::Link link : second.as<Map>()->chain.links) {
    std::ranges::transform(link.terms, link.terms.begin(), renumbered);
    chain.links.push_back(std::move(link));
  }
  std::get<Map>(node.operation).chain = std::move(chain);
  return node;
}

// A smaller result is left alone, since each of its elements would be computed many times.
bool fuse_one_input(const Graph& graph, Uses& uses, Node& node) {
  for (const Id input : node.inputs) {
    const Node* const first = uses.sole_producer<Map>(input);
    if (first == nullptr || first->as<Map>()->must_round ||
        graph.values[input].shape != graph.values[node.output()].shape)
      continue;
    Node both = joined(*first, node);
    const auto is_array = [&](Id id) { return !graph.scalar(id); };
    if (std::cmp_greater(std::ranges::count_if(both.inputs, is_array), Chain::kMostArrays) ||
        both.as<Map>()->chain.links.size() > Chain::kMostLinks)
      continue;
    for (const Id shared : first->inputs) {
      if (std::ranges::count(node.inputs, shared) > 0) uses.drop_reader(shared);
    }
    node = std::move(both);
    return true;
  }
  return false;
}

}  // namespace

void fuse_chains(Graph& graph) {
  Uses uses(graph);
  for (Node& node : graph.nodes) {
    while (node.as<Map>() != nullptr && fuse_one_input(graph, uses, node)) {
    }
  }
}

}  // namespace sporkle::model
