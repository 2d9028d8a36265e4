#include <algorithm>
#include <cmath>
#include <functional>

#include "graph/passes/absorb.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

// The constant's value for each filter, if it varies along no other axis of the output.
std::optional<std::vector<float>> per_filter(const Graph& graph, const Node& convolution, Id id) {
  const std::optional<Constant>& values = graph.values[id].constant;
  if (!values) return std::nullopt;
  const Shape& output = graph.values[convolution.output].shape;
  const std::size_t axis = convolution.as<Convolve>()->is_product ? output.size() - 1 : 1;
  const std::int64_t stride = View::dense(values->shape()).broadcast(output).strides[axis];
  if (values->size() != (stride == 0 ? 1 : output[axis])) return std::nullopt;
  std::vector<float> result;
  result.reserve(static_cast<std::size_t>(output[axis]));
  for (std::int64_t filter = 0; filter < output[axis]; ++filter)
    result.push_back(static_cast<float>(values->at(filter * stride)));
  return result;
}

// Applies `change(element, factor)` to a constant whose first axis is the filters.
template <class Change>
Id changed(Graph& graph, const Constant& old, const std::vector<float>& factors, Change change) {
  Array values(old.view(), DType::float32);
  const std::size_t run = values.values<float>().size() / factors.size();
  for (float* next = values.values<float>().data(); const float factor : factors) {
    for (float& element : std::span(std::exchange(next, next + run), run))
      element = change(element, factor);
  }
  return graph.add(Constant(std::move(values)));
}

// Scaling each term is scaling their sum only while the float32 weights stay within the dtype's
// range.
bool fits(const Value& weights, DType dtype) {
  constexpr float kLeastPreciseHalf = 1.0F / 1024;  // Weights a sixteenth of it are still normal.
  float largest = 0;
  for (const float weight :
       weights.constant ? weights.constant->floats() : std::span<const float>()) {
    if (!std::isfinite(weight)) return false;
    largest = std::max(largest, std::abs(weight));
  }
  return dtype == DType::float32 || (largest >= kLeastPreciseHalf && largest <= kLargestHalf);
}

bool fold_into(Graph& graph, Node& convolution, DType stored, std::string_view function,
               Id operand) {
  const std::optional<std::vector<float>> factors = per_filter(graph, convolution, operand);
  const std::optional<Constant> weights = graph.values[convolution.inputs[conv::kWeights]].constant;
  const std::optional<Constant> bias = graph.values[convolution.inputs[conv::kBias]].constant;
  if (!factors || !bias) return false;
  const auto shift = [&](auto change) {
    convolution.inputs[conv::kBias] = changed(graph, *bias, *factors, change);
    return true;
  };
  const auto scale = [&](auto change) {
    if (!weights) return false;
    const Id scaled = changed(graph, *weights, *factors, change);
    if (!fits(graph.values[scaled], stored)) return false;
    convolution.inputs[conv::kWeights] = scaled;
    return shift(change);
  };
  if (function == "add") return shift(std::plus());
  if (function == "subtract") return shift(std::minus());
  return function == "multiply" ? scale(std::multiplies()) : scale(std::divides());
}

}  // namespace

void fold_batch_norm(Graph& graph, std::optional<DType> storage) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    const std::string_view function = node.as<Map>() != nullptr ? node.as<Map>()->function() : "";
    const bool commutes = function == "add" || function == "multiply";
    if (!commutes && function != "subtract" && function != "divide") continue;
    for (std::size_t side = 0; side < (commutes ? 2U : 1U); ++side) {
      const Node* const open = open_convolution(graph, uses, node, side);
      if (open == nullptr) continue;
      Node convolution = *open;
      const DType stored = storage.value_or(graph.values[open->output].dtype);
      if (!fold_into(graph, convolution, stored, function, node.argument(1 - side))) continue;
      absorb(graph, node, std::move(convolution));
      break;
    }
  }
}

}  // namespace sporkle::model
