#include "onnx/network.hpp"

#include <optional>
#include <utility>

#include "core/error.hpp"

namespace sporkle::model {
namespace {

// By a value's name: its node, or nothing for an input or an initializer.
std::map<std::string, std::optional<std::size_t>> producers_of(const onnx::Document& document) {
  std::map<std::string, std::optional<std::size_t>> producers;
  const auto define = [&](const std::string& name, std::optional<std::size_t> node) {
    if (!producers.emplace(name, node).second) fail("the value '{}' is defined twice", name);
  };
  for (const auto& [name, values] : document.initializers) define(name, {});
  for (const ModelPort& input : document.inputs) define(input.name, {});
  for (std::size_t node = 0; node < document.nodes.size(); ++node) {
    for (const std::string& name : document.nodes[node].outputs) {
      if (!name.empty()) define(name, node);
    }
  }
  for (const auto& [name, type] : document.foreign) producers.emplace(name, std::nullopt);
  return producers;
}

}  // namespace

// Depth first, without recursion. A file that is in order stays so, which keeps the exporter's
// lifetimes of tensors.
void sort_nodes(onnx::Document& document) {
  const auto producers = producers_of(document);
  const auto producer_of = [&](const std::string& name, std::string_view reader) {
    const auto found = producers.find(name);
    if (found == producers.end())
      fail("nothing defines the value '{}', which {} needs", name, reader);
    return found->second;
  };

  enum class Mark : std::uint8_t { unseen, open, done };
  std::vector<Mark> marks(document.nodes.size());
  std::vector<std::size_t> order;
  std::vector<std::pair<std::size_t, std::size_t>> path;  // Nodes, and their next inputs.
  bool is_in_order = true;
  const auto enter = [&](std::optional<std::size_t> node) {
    if (!node || marks[*node] == Mark::done) return;
    if (marks[*node] == Mark::open)
      fail("the graph has a cycle, through the node '{}'", document.nodes[*node].name);
    marks[*node] = Mark::open;
    path.emplace_back(*node, 0);
  };
  for (const ModelPort& output : document.outputs) {
    for (enter(producer_of(output.name, "the graph's output")); !path.empty();) {
      const auto [index, input] = path.back();
      const onnx::Node& node = document.nodes[index];
      if (++path.back().second > node.inputs.size()) {
        marks[index] = Mark::done;
        order.push_back(index);
        path.pop_back();
      } else if (!node.inputs[input].empty()) {
        const auto producer =
            producer_of(node.inputs[input], fmt::format("the node '{}'", node.name));
        is_in_order = is_in_order && (!producer || *producer < index);
        enter(producer);
      }
    }
  }
  if (is_in_order) std::ranges::sort(order);
  std::vector<onnx::Node> sorted;
  sorted.reserve(order.size());
  for (const std::size_t index : order) sorted.push_back(std::move(document.nodes[index]));
  document.nodes = std::move(sorted);
}

Network::Network(onnx::Document document) : onnx::Document(std::move(document)) {
  if (opset < 1) fail("the model names no version of ONNX's operators; it may be cut short");
  if (opset > onnx::kNewestOpset) {
    fail("the model has the opset {}, and this release knows those up to {}; export it with one",
         opset, onnx::kNewestOpset);
  }
  if (outputs.empty()) fail("the model has no outputs");
  std::set<std::string> names;
  std::erase_if(outputs,
                [&](const ModelPort& output) { return !names.insert(output.name).second; });
  sort_nodes(*this);
  require_supported(*this);
}

}  // namespace sporkle::model
