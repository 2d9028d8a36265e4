// What the passes that recognise spelled-out functions share.
#pragma once

#include <cmath>

#include "graph/graph.hpp"

namespace sporkle::model {

/// Looks back from a value at the Maps of one function that made it.
class Patterns {
 public:
  explicit Patterns(const Graph& graph) : graph_(graph), uses_(graph) {}

 protected:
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

  const Graph& graph_;
  Uses uses_;
};

}  // namespace sporkle::model
