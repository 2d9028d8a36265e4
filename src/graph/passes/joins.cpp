#include "graph/passes/joins.hpp"

#include <algorithm>
#include <ranges>
#include <span>

namespace sporkle::model {
namespace {

// The value of which `id` is the slice along that axis from `first` on.
std::optional<Id> sliced_from(const Graph& graph, const Uses& uses, Id id, std::size_t axis,
                              const Dim& first) {
  const Node* const node = uses.producer(id);
  if (node == nullptr || node->as<Index>() == nullptr) return std::nullopt;
  const View whole = View::dense(graph.values[node->inputs[0]].shape);
  const View part = whole.indexed(*node->as<Index>(), graph.values[id].shape);
  if (part.strides != whole.strides || part.offset != first * whole.strides[axis])
    return std::nullopt;
  Dims shape = part.shape;
  shape[axis] = whole.shape[axis];
  return shape == whole.shape ? std::optional(node->inputs[0]) : std::nullopt;
}

std::vector<Id> rejoined_parts(const Graph& graph, const Uses& uses, std::span<const Id> inputs,
                               std::size_t axis) {
  std::vector<Id> parts;
  while (!inputs.empty()) {
    const std::optional<Id> whole = sliced_from(graph, uses, inputs[0], axis, 0);
    std::size_t count = 0;
    Dim covered = 0;
    while (whole && count < inputs.size() &&
           sliced_from(graph, uses, inputs[count], axis, covered) == whole)
      covered = covered + graph.values[inputs[count++]].shape[axis];
    const bool is_covered = whole && covered == graph.values[*whole].shape[axis];
    parts.push_back(is_covered ? *whole : inputs[0]);
    inputs = inputs.subspan(is_covered ? count : 1);
  }
  return parts;
}

}  // namespace

Joins::Joins(const Graph& graph, Layout layout) {
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    if (const auto* const concat = node.as<Concat>())
      parts[node.output()] = rejoined_parts(graph, uses, node.inputs, concat->axis);
  }
  if (parts.empty()) return;
  join_filters(graph, layout);
  join_outputs(graph);
}

// What layers make has its filters innermost, and so has what is computed from that in place.
void Joins::join_filters(const Graph& graph, Layout layout) {
  std::map<Id, Order> known;
  for (const Node& node : graph.nodes) {
    const Id id = node.output();
    const std::size_t rank = graph.values[id].shape.size();
    const auto* const convolve = node.as<Convolve>();
    const auto* const concat = node.as<Concat>();
    if (convolve != nullptr && (convolve->is_product || layout == Layout::nhwc))
      known[id] = filters_last(*convolve, rank);
    if (node.is_view() && known.contains(node.inputs[0])) {
      const View before = View::dense(graph.values[node.inputs[0]].shape, known[node.inputs[0]]);
      const std::optional<View> after = before.through(node, graph.values[id].shape);
      if (after && after->is_dense_in(after->order())) known[id] = after->order();
    }
    if (concat == nullptr && node.as<Map>() == nullptr && node.as<Pool>() == nullptr &&
        node.as<Resample>() == nullptr)
      continue;
    const std::vector<Id>& inputs = concat != nullptr ? parts[id] : node.inputs;
    const auto leader = std::ranges::find_if(
        inputs, [&](Id input) { return known.contains(input) && known[input].size() == rank; });
    if (leader == inputs.end()) continue;
    const Order order = known[*leader];
    const bool is_output = std::ranges::count(graph.outputs, id, &Graph::Port::value) > 0;
    if (is_output && !std::ranges::is_sorted(order)) continue;
    known[id] = order;
    if (concat != nullptr && concat->axis == order.back()) settle(graph, node, order);
  }
}

// Outputs are in row-major order, and so had best be what is only sliced or joined into them.
void Joins::join_outputs(const Graph& graph) {
  std::vector<bool> stays(graph.values.size());
  for (const Node& node : graph.nodes | std::views::reverse) {
    const Id id = node.output();
    const auto* const index = node.as<Index>();
    const bool is_output = std::ranges::count(graph.outputs, id, &Graph::Port::value) > 0;
    const bool joins =
        node.as<Concat>() != nullptr && !orders.contains(id) && (is_output || !stays[id]);
    const bool slices = index != nullptr && !stays[id] &&
                        std::ranges::is_sorted(index->axes, {}, &Index::Axis::source);
    if (joins) settle(graph, node, row_major(graph.values[id].shape.size()));
    for (const Id input : node.inputs) stays[input] = stays[input] || !(joins || slices);
  }
}

// A part that has another order keeps it.
void Joins::settle(const Graph& graph, const Node& concat, const Order& order) {
  const Id id = concat.output();
  const std::size_t axis = concat.as<Concat>()->axis;
  orders[id] = order;
  for (Dim first; const Id part : parts[id]) {
    const auto own = orders.find(part);
    if (graph.values[part].dtype == graph.values[id].dtype &&
        (own == orders.end() || own->second == order))
      homes.try_emplace(part, Home{id, axis, first});
    first = first + graph.values[part].shape[axis];
  }
}

}  // namespace sporkle::model
