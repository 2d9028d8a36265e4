#include <cmath>
#include <limits>

#include "graph/passes/absorb.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

std::optional<Activation> activation_in(const Graph& graph, const Node& node) {
  using enum Activation::Kind;
  const std::string_view function = node.as<Map>()->function();
  const auto scalar = [&](std::size_t number) { return graph.scalar(node.argument(number)); };
  for (const Activation::Kind kind : {relu, sigmoid, silu, tanh, gelu, hardswish}) {
    if (function == to_string(Activation{kind})) return Activation{kind};
  }
  if (function == "leaky") {
    if (const auto slope = scalar(1); slope && std::isfinite(*slope))
      return Activation{leaky, *slope};
  }
  if (function == "clip" && scalar(1) == 0.0F) {
    if (scalar(2) == 6.0F) return Activation{relu6};
    if (scalar(2) == std::numeric_limits<float>::infinity()) return Activation{relu};
  }
  return std::nullopt;
}

void fuse_padding(const Graph& graph, const Uses& uses, Node& node) {
  auto& convolve = std::get<Convolve>(node.operation);

  while (const Node* const before = uses.sole_producer<Resample>(node.inputs[conv::kInput])) {
    const Resample& pad = *before->as<Resample>();
    if (convolve.is_product || convolve.shuffle.phases() > 1 || !pad.zeros || pad.axis < 2 ||
        graph.values[before->inputs[0]].shape[pad.axis] == 0)
      return;
    Window& window = pad.axis == 2 ? convolve.y : convolve.x;
    window.input = graph.values[before->inputs[0]].shape[pad.axis];
    window.pad_before = window.pad_before + pad.zeros->front();
    window.pad_after = window.pad_after + pad.zeros->back();
    node.inputs[conv::kInput] = before->inputs[0];
  }
}

void fuse_residual(Graph& graph, const Uses& uses, Node& sum) {
  for (const std::size_t side : {0U, 1U}) {
    const Node* const open = open_convolution(graph, uses, sum, side);
    const Id residual = sum.argument(1 - side);
    if (open == nullptr || open->inputs.size() > conv::kResidual || residual == open->output() ||
        graph.values[residual].shape != graph.values[sum.output()].shape)
      continue;
    Node convolution = *open;
    convolution.inputs.push_back(residual);
    absorb(graph, sum, std::move(convolution));
    return;
  }
}

void fuse_activation(Graph& graph, const Uses& uses, Node& node) {
  const std::optional<Activation> activation = activation_in(graph, node);
  const Node* const open = activation ? open_convolution(graph, uses, node, 0) : nullptr;
  if (!activation || open == nullptr) return;
  Node convolution = *open;
  std::get<Convolve>(convolution.operation).activation = *activation;
  absorb(graph, node, std::move(convolution));
}

}  // namespace

void fuse_convolutions(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    if (node.as<Convolve>() != nullptr) {
      fuse_padding(graph, uses, node);
    } else if (const Map* const map = node.as<Map>(); map != nullptr && map->function() == "add") {
      fuse_residual(graph, uses, node);
    } else if (map != nullptr) {
      fuse_activation(graph, uses, node);
    }
  }
}

}  // namespace sporkle::model
