// What the passes over a quantised model share.
#pragma once

#include <optional>

#include "core/elements.hpp"
#include "graph/passes/patterns.hpp"

namespace sporkle::model {

/// Scales and biases within this can be multiplied and divided by each other without overflow.
constexpr float kLargestFolded = 0x1p40F;

inline float least_code(DType codes) {
  return codes == DType::int8 ? -128 : 0;
}

/// A conversion of `source` to codes or from them, with a constant scale and zero point.
struct Conversion {
  Id source;
  DType codes;
  float scale = 1;
  float zero = 0;

  [[nodiscard]] bool is_undone_by(const Conversion& other) const {
    return codes == other.codes && scale == other.scale && zero == other.zero;
  }
};

/// Finds the conversions that made a value.
class Conversions : protected Patterns {
 public:
  using Patterns::Patterns;

  /// How that value is made of codes, if it is.
  [[nodiscard]] std::optional<Conversion> from_codes(Id reals) const {
    if (graph_.values[reals].dtype != DType::float32) return std::nullopt;
    if (const Node* const cast = call_of("cast", reals))
      return with_codes({cast->inputs[0], graph_.values[cast->inputs[0]].dtype});
    const Node* const node = call_of("from_code", reals);
    return node != nullptr ? stated_in(*node, graph_.values[node->argument(0)].dtype)
                           : std::nullopt;
  }

  /// How those codes are made of reals, if they are rounded ones.
  [[nodiscard]] std::optional<Conversion> to_codes(Id codes) const {
    const Node* const cast = call_of("cast", codes);
    const Node* const node = cast != nullptr ? call_of("to_code", cast->inputs[0]) : nullptr;
    return node != nullptr ? stated_in(*node, graph_.values[codes].dtype) : std::nullopt;
  }

  /// How codes are made of reals that were codes before. A plain cast then does as well.
  [[nodiscard]] std::optional<Conversion> back_to_codes(Id codes) const {
    const Node* const cast = call_of("cast", codes);
    if (cast == nullptr || call_of("to_code", cast->inputs[0]) != nullptr) return to_codes(codes);
    return with_codes({cast->inputs[0], graph_.values[codes].dtype});
  }

  [[nodiscard]] const Node* producer(Id id) const { return uses_.producer(id); }

 private:
  static std::optional<Conversion> with_codes(const Conversion& conversion) {
    return is_code(conversion.codes) ? std::optional(conversion) : std::nullopt;
  }

  [[nodiscard]] std::optional<Conversion> stated_in(const Node& node, DType codes) const {
    const std::optional<float> scale = graph_.scalar(node.argument(1));
    const std::optional<float> zero = graph_.scalar(node.argument(2));
    const bool is_usual = scale && *scale >= 1 / kLargestFolded && *scale <= kLargestFolded;
    if (!is_usual || !zero) return std::nullopt;
    return with_codes({node.argument(0), codes, *scale, *zero});
  }
};

}  // namespace sporkle::model
