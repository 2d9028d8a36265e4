#include <algorithm>
#include <numbers>

#include "graph/passes/passes.hpp"
#include "graph/passes/patterns.hpp"

namespace sporkle::model {
namespace {

class ActivationMatcher : Patterns {
 public:
  using Patterns::Patterns;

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
  [[nodiscard]] bool is_one_plus_erf(Id id, Id x) const {
    const std::optional<Id> term = beside("add", id, 1);
    const Node* const erf = term ? call_of("erf", *term) : nullptr;
    if (erf == nullptr) return false;
    const Node* const quotient = call_of("divide", erf->argument(0));
    return quotient != nullptr
               ? quotient->argument(0) == x && is(quotient->argument(1), std::numbers::sqrt2)
               : beside("multiply", erf->argument(0), 1 / std::numbers::sqrt2) == x;
  }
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
