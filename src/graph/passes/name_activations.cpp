#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

class ActivationMatcher {
 public:
  explicit ActivationMatcher(const Graph& graph) : graph_(graph), uses_(graph) {}

  /// The activation that a product is, and its argument.
  [[nodiscard]] std::optional<std::pair<std::string_view, Id>> match(const Node& product) const {
    const std::array sides{product.argument(0), product.argument(1)};
    for (const std::size_t side : {0U, 1U}) {
      const Id x = sides.at(side);
      const Id other = sides.at(1 - side);
      if (const Node* const gate = call_of("sigmoid", other);
          gate != nullptr && gate->argument(0) == x)
        return {{"silu", x}};
      if (const Node* const gate = call_of("hard_sigmoid", other);
          gate != nullptr && gate->argument(0) == x && is(gate->argument(1), 1.0 / 6) &&
          is(gate->argument(2), 0.5))
        return {{"hardswish", x}};
      const Node* const inner = call_of("multiply", other);
      if (inner == nullptr) continue;
      std::array factors{x, inner->argument(0), inner->argument(1)};
      std::ranges::sort(factors);
      do {
        if (is(factors[1], 0.5) && is_one_plus_erf(factors[2], factors[0]))
          return {{"gelu", factors[0]}};
      } while (std::ranges::next_permutation(factors).found);
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] const Node* call_of(std::string_view function, Id id) const {
    const Node* const node = uses_.producer(id);
    const Map* const map = node != nullptr ? node->as<Map>() : nullptr;
    return map != nullptr && map->function() == function ? node : nullptr;
  }

  // As nearly as its dtype can be.
  [[nodiscard]] bool is(Id id, double wanted) const {
    const double rounding = graph_.values[id].dtype == DType::float16 ? 5e-4 : 1e-7;
    const std::optional<float> value = graph_.scalar(id);
    return value && std::abs(*value - wanted) <= rounding * wanted;
  }

  // The other argument of a function that commutes, if one is that constant.
  [[nodiscard]] std::optional<Id> beside(std::string_view function, Id id, double constant) const {
    const Node* const node = call_of(function, id);
    for (std::size_t side = 0; node != nullptr && side < 2; ++side) {
      if (is(node->argument(side), constant)) return node->argument(1 - side);
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_one_plus_erf(Id id, Id x) const {
    const std::optional<Id> term = beside("add", id, 1);
    const Node* const erf = term ? call_of("erf", *term) : nullptr;
    if (erf == nullptr) return false;
    const Node* const quotient = call_of("divide", erf->argument(0));
    return quotient != nullptr
               ? quotient->argument(0) == x && is(quotient->argument(1), std::numbers::sqrt2)
               : beside("multiply", erf->argument(0), 1 / std::numbers::sqrt2) == x;
  }

  const Graph& graph_;
  Uses uses_;
};

}  // namespace

void name_activations(Graph& graph) {
  const ActivationMatcher matcher(graph);
  for (Node& node : graph.nodes) {
    const Map* const map = node.as<Map>();
    const auto found =
        map != nullptr && map->function() == "multiply" ? matcher.match(node) : std::nullopt;
    if (found && graph.values[found->second].shape == graph.values[node.output()].shape)
      node = map_node(node.name, found->first, {found->second}, node.output());
  }
}

}  // namespace sporkle::model
