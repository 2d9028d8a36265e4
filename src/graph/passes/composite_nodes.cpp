// Puts composite nodes together from their parts, and takes them apart.
#include <algorithm>

#include "graph/composites.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/patterns.hpp"

namespace sporkle::model {
namespace {

class CompositeMatcher : Patterns {
 public:
  using Patterns::Patterns;

  /// Builds the composite node that gives the same result, if there is one.
  std::optional<Id> rebuild(Builder& builder, const Node& node) const {
    if (const auto found = softmax_in(node.output()); found && suits(found->x, node))
      return builder.softmax(found->x, {.axes = found->axes});
    const std::optional<Affine> biased = affine_in("add", node.output());
    const std::optional<Affine> scaled = affine_in("multiply", biased ? biased->x : node.output());
    const std::optional<Normalised> found = norm_in(scaled ? scaled->x : node.output());
    if (!found || !suits(found->x, node)) return std::nullopt;
    return builder.norm(found->x, found->how, scaled ? std::optional(scaled->factor) : std::nullopt,
                        biased ? std::optional(biased->factor) : std::nullopt);
  }

 private:
  struct Along {
    Id x;
    Axes axes;

    bool operator==(const Along& other) const {
      return x == other.x && std::ranges::is_permutation(axes, other.axes);
    }
  };
  struct Normalised {
    Id x;
    Norm how;
  };
  struct Affine {
    Id x;
    Id factor;
  };

  [[nodiscard]] bool suits(Id x, const Node& node) const {
    const Value& input = graph_.values[x];
    return is_storage(input.dtype) && !input.is_known() &&
           input.shape == graph_.values[node.output()].shape;
  }

  // What is reduced in that way, if the result has kept its axes or got them back.
  [[nodiscard]] std::optional<Along> reduced(Id id, Reduce::Combining combining, bool is_mean,
                                             Reduce::Term term = {}) const {
    const Node* node = uses_.producer(id);
    while (node != nullptr && node->as<Reshape>() != nullptr)
      node = uses_.producer(node->inputs[0]);
    const Reduce* const reduce = node != nullptr ? node->as<Reduce>() : nullptr;
    if (reduce == nullptr || reduce->combining != combining || reduce->term != term ||
        graph_.values[id].shape != graph_.values[node->output()].shape)
      return std::nullopt;
    const Dim terms = product_of(in_order(graph_.values[node->inputs[0]].shape, reduce->axes));
    if (reduce->divisor != (is_mean ? terms : 1)) return std::nullopt;
    return Along{node->inputs[0], reduce->axes};
  }

  [[nodiscard]] std::optional<Along> mean_in(Id id, Reduce::Term term = {}) const {
    return reduced(id, Reduce::Combining::sum, true, term);
  }

  [[nodiscard]] std::optional<Along> softmax_in(Id id) const {
    const Node* const quotient = call_of("divide", id);
    const Node* const terms = quotient != nullptr ? call_of("exp", quotient->argument(0)) : nullptr;
    if (terms == nullptr) return std::nullopt;
    const std::optional<Along> sum = reduced(quotient->argument(1), Reduce::Combining::sum, false);
    if (!sum || sum->x != terms->output()) return std::nullopt;
    if (const Node* const shifted = call_of("subtract", terms->argument(0))) {
      Along plain{shifted->argument(0), sum->axes};
      if (reduced(shifted->argument(1), Reduce::Combining::largest, false) == plain) return plain;
    }
    return Along{terms->argument(0), sum->axes};
  }

  // A difference from the mean, as Sub is lowered: with the mean's correction.
  [[nodiscard]] std::optional<Along> centred_in(Id id) const {
    const Node* const corrected = call_of("subtract", id);
    const Node* const rough =
        corrected != nullptr ? call_of("subtract", corrected->argument(0)) : nullptr;
    std::optional<Along> mean = rough != nullptr ? mean_in(rough->argument(1)) : std::nullopt;
    if (!mean || mean->x != rough->argument(0) ||
        mean_in(corrected->argument(1), Reduce::Term::deviation) != mean)
      return std::nullopt;
    return mean;
  }

  // What it is that power of: the square root, or the inverse of that.
  [[nodiscard]] std::optional<Id> base_of(Id id, float exponent) const {
    if (const Node* const power = call_of("power", id);
        power != nullptr && graph_.scalar(power->argument(1)) == exponent)
      return power->argument(0);
    if (const Node* const root = call_of("sqrt", id); root != nullptr && exponent > 0)
      return root->argument(0);
    const Node* const inverse = exponent < 0 ? call_of("divide", id) : nullptr;
    if (inverse == nullptr || graph_.scalar(inverse->argument(0)) != 1.0F) return std::nullopt;
    return base_of(inverse->argument(1), -exponent);
  }

  [[nodiscard]] std::optional<Normalised> norm_of(Id numerator, Id mean_square) const {
    float epsilon = 0;
    const Node* const sum = call_of("add", mean_square);
    for (std::size_t side = 0; sum != nullptr && side < 2; ++side) {
      if (const std::optional<float> value = graph_.scalar(sum->argument(side))) {
        epsilon = *value;
        mean_square = sum->argument(1 - side);
      }
    }
    const std::optional<Along> mean = mean_in(mean_square);
    const Node* const square = mean ? call_of("multiply", mean->x) : nullptr;
    if (!mean || square == nullptr || square->argument(0) != square->argument(1))
      return std::nullopt;
    if (const std::optional<Along> centred = centred_in(numerator);
        centred && centred == centred_in(square->argument(0)) &&
        centred == Along{centred->x, mean->axes})
      return Normalised{centred->x, {.axes = mean->axes, .epsilon = epsilon}};
    if (square->argument(0) != numerator) return std::nullopt;
    return Normalised{numerator, {.axes = mean->axes, .epsilon = epsilon, .is_centred = false}};
  }

  [[nodiscard]] std::optional<Normalised> norm_in(Id id) const {
    if (const Node* const quotient = call_of("divide", id)) {
      const std::optional<Id> base = base_of(quotient->argument(1), 0.5F);
      return base ? norm_of(quotient->argument(0), *base) : std::nullopt;
    }
    const Node* const product = call_of("multiply", id);
    for (std::size_t side = 0; product != nullptr && side < 2; ++side) {
      if (const std::optional<Id> base = base_of(product->argument(side), -0.5F))
        return norm_of(product->argument(1 - side), *base);
    }
    return std::nullopt;
  }

  // A constant, and a value that is read only here.
  [[nodiscard]] std::optional<Affine> affine_in(std::string_view function, Id id) const {
    const Node* const node = call_of(function, id);
    for (std::size_t side = 0; node != nullptr && side < 2; ++side) {
      if (graph_.values[node->argument(side)].constant &&
          uses_.sole_producer<Map>(node->argument(1 - side)) != nullptr)
        return Affine{.x = node->argument(1 - side), .factor = node->argument(side)};
    }
    return std::nullopt;
  }
};

}  // namespace

void name_composites(Graph& graph) {
  const CompositeMatcher matcher(graph);
  replace_nodes(graph,
                [&](Builder& builder, const Node& node) { return matcher.rebuild(builder, node); });
}

void decompose_composites(Graph& graph, std::optional<Layout> layout) {
  if (std::ranges::none_of(graph.nodes, &Node::is_composite)) return;
  const std::set<Id> scattered = layout ? find_scattered_rows(graph, *layout) : std::set<Id>();
  replace_nodes(graph, [&](Builder& builder, const Node& node) -> std::optional<Id> {
    if (!node.is_composite()) return std::nullopt;
    const bool is_dense = layout && !scattered.contains(node.output());
    if (const auto* const softmax = node.as<Softmax>())
      return is_dense ? std::nullopt : std::optional(softmax->decompose(builder, node.inputs));
    const Norm& norm = *node.as<Norm>();
    if (is_dense && has_short_rows(builder.shape(node.output()), norm.axes)) return std::nullopt;
    return norm.decompose(builder, node.inputs);
  });
}

}  // namespace sporkle::model
