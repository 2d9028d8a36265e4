#include "graph/graph.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/ir/host.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"

namespace sporkle::model {

Node map_node(std::string name, std::string_view function, const std::vector<Id>& arguments,
              Id output) {
  std::vector<Id> inputs;
  builtin::Chain::Link link{function, {}};
  for (const Id argument : arguments) {
    const auto index =
        static_cast<std::size_t>(std::ranges::find(inputs, argument) - inputs.begin());
    if (index == inputs.size()) inputs.push_back(argument);
    link.terms.push_back({false, index});
  }
  return {std::move(name), Map{{{std::move(link)}}}, std::move(inputs), output};
}

void require_within_limits(const Shape& shape) {
  if (shape.size() > builtin::kMaxRank ||
      element_count(shape, "a tensor") > compiler::ir::kMostElements ||
      std::ranges::any_of(shape,
                          [](auto extent) { return extent > compiler::ir::kMostElements; })) {
    fail("a model's tensor may have at most {} axes and 2^31 - 1 elements; got {}",
         builtin::kMaxRank, format_shape(shape));
  }
}

Id Graph::add(Value value) {
  require_within_limits(value.shape);
  values.push_back(std::move(value));
  return values.size() - 1;
}

std::optional<float> Graph::scalar(Id id) const {
  const std::optional<Constant>& constant = values[id].constant;
  if (!constant || constant->size() != 1) return std::nullopt;
  return static_cast<float>(constant->at(0));
}

void Graph::sweep() {
  std::vector<bool> is_needed(values.size());
  for (const Port& output : outputs) is_needed[output.value] = true;
  for (const Node& node : nodes | std::views::reverse) {
    for (const Id input : node.inputs)
      is_needed[input] = is_needed[input] || is_needed[node.output];
  }
  std::erase_if(nodes, [&](const Node& node) { return !is_needed[node.output]; });
  for (Id id = 0; id < values.size(); ++id) {
    if (!is_needed[id]) values[id].constant.reset();
  }
}

Uses::Uses(const Graph& graph) : producers_(graph.values.size()), readers_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    producers_[node.output] = &node;
    for (const Id input : node.inputs) ++readers_[input];
  }
  for (const Graph::Port& output : graph.outputs) ++readers_[output.value];
}

const Node* Uses::producer(Id id) const {
  return id < producers_.size() ? producers_[id] : nullptr;
}

}  // namespace sporkle::model
