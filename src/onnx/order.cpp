#include "onnx/order.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <string_view>
#include <utility>

#include "core/error.hpp"

namespace sporkle::model {
namespace {

// By a value's name: its node, or nothing for an input or an initializer.
using Producers = std::map<std::string_view, std::optional<std::size_t>>;

Producers producers_of(const onnx::Region& region) {
  Producers producers;
  const auto define = [&](const std::string& name, std::optional<std::size_t> node) {
    if (!producers.emplace(name, node).second) fail("the value '{}' is defined twice", name);
  };
  for (const auto& [name, values] : region.initializers) define(name, {});
  for (const ModelPort& input : region.inputs) define(input.name, {});
  for (std::size_t node = 0; node < region.nodes.size(); ++node) {
    for (const std::string& name : region.nodes[node].outputs) {
      if (!name.empty()) define(name, node);
    }
  }
  return producers;
}

// Its inputs, and what its subgraphs take from around them.
std::vector<std::string_view> names_read_by(const onnx::Node& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const onnx::Attribute& attribute : node.attributes | std::views::values) {
    const auto* const body = std::get_if<std::shared_ptr<const onnx::Region>>(&attribute);
    if (body == nullptr) continue;
    const Producers own = producers_of(**body);
    const auto note = [&](std::string_view name) {
      if (!own.contains(name)) names.push_back(name);
    };
    for (const onnx::Node& inner : (*body)->nodes)
      std::ranges::for_each(names_read_by(inner), note);
    for (const ModelPort& output : (*body)->outputs) note(output.name);
  }
  return names;
}

}  // namespace

// Depth first, without recursion. A file that is in order stays so, which keeps the exporter's
// lifetimes of tensors.
std::vector<const onnx::Node*> needed_nodes(const onnx::Region& region,
                                            const std::vector<ModelPort>& outputs) {
  struct Visit {
    std::size_t node;
    std::vector<std::string_view> reads;
    std::size_t next = 0;
  };
  enum class Mark : std::uint8_t { unseen, open, done };

  const Producers producers = producers_of(region);
  std::vector<Mark> marks(region.nodes.size());
  std::vector<const onnx::Node*> order;
  std::vector<Visit> path;
  bool is_in_order = true;
  const auto enter = [&](std::string_view name) {
    const auto found = producers.find(name);
    const std::optional<std::size_t> node = found != producers.end() ? found->second : std::nullopt;
    if (!node) return;
    is_in_order = is_in_order && (path.empty() || *node < path.back().node);
    if (marks[*node] == Mark::open)
      fail("the graph has a cycle, through the node '{}'", region.nodes[*node].name);
    if (marks[*node] == Mark::done) return;
    marks[*node] = Mark::open;
    path.push_back({*node, names_read_by(region.nodes[*node])});
  };
  for (const ModelPort& output : outputs) {
    for (enter(output.name); !path.empty();) {
      if (Visit& visit = path.back(); visit.next < visit.reads.size()) {
        enter(visit.reads[visit.next++]);
      } else {
        marks[visit.node] = Mark::done;
        order.push_back(&region.nodes[visit.node]);
        path.pop_back();
      }
    }
  }
  if (is_in_order) std::ranges::sort(order);
  return order;
}

}  // namespace sporkle::model
