#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "graph/passes/absorb.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

// Applies `change(element, factor)` to a constant whose first axis is the filters.
template <class Change>
Constant changed(const Constant& old, std::string_view function, const std::vector<float>& factors,
                 Change change) {
  const auto compute = [change](const std::vector<Constant>& sources) {
    Array values(sources[0].view(), DType::float32);
    const std::size_t run = values.values<float>().size() / sources[1].floats().size();
    for (float* next = values.values<float>().data(); const float factor : sources[1].floats()) {
      for (float& element : std::span(std::exchange(next, next + run), run))
        element = change(element, factor);
    }
    return values;
  };
  return Constant::derived(
      DType::float32, old.shape(), fmt::format("{} by filter", function),
      {old, Constant::named_by_contents(Array(ArrayView(factors, {std::ssize(factors)})))},
      compute);
}

// Scaling each term is scaling their sum only while the float32 weights stay within the dtype's
// range. The bits of a magnitude sort as it does, and a NaN's come last.
bool fits(const Constant& weights, DType dtype) {
  constexpr float kLeastPreciseHalf = 1.0F / 1024;  // Weights a sixteenth of it are still normal.
  const Constant loaded = weights.loaded();
  std::int32_t bits = 0;
  for (const float weight : loaded.floats())
    bits = std::max(bits, std::bit_cast<std::int32_t>(std::abs(weight)));
  const auto largest = std::bit_cast<float>(bits);
  return dtype == DType::float32 ? std::isfinite(largest)
                                 : largest >= kLeastPreciseHalf && largest <= kLargestHalf;
}

bool fold_into(Graph& graph, Node& convolution, DType stored, std::string_view function,
               Id operand) {
  const std::optional<std::vector<float>> factors = per_filter(graph, convolution, operand);
  const std::optional<Constant> weights = graph.values[convolution.inputs[conv::kWeights]].constant;
  const std::optional<Constant> bias = graph.values[convolution.inputs[conv::kBias]].constant;
  if (!factors || !bias) return false;
  const auto shift = [&](auto change) {
    convolution.inputs[conv::kBias] = graph.add(changed(*bias, function, *factors, change));
    return true;
  };
  const auto scale = [&](auto change) {
    if (!weights) return false;
    const Constant scaled = changed(*weights, function, *factors, change);
    if (!fits(scaled, stored)) return false;
    convolution.inputs[conv::kWeights] = graph.add(scaled);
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
      const DType stored = storage.value_or(graph.values[open->output()].dtype);
      if (!fold_into(graph, convolution, stored, function, node.argument(1 - side))) continue;
      absorb(graph, node, std::move(convolution));
      break;
    }
  }
}

}  // namespace sporkle::model
