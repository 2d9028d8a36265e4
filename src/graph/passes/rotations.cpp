// Exporters write a rotary embedding's turn as the concatenation of a vector's second half,
// negated, and its first. With the halves on an axis of their own, that is a view and a sign.
#include "graph/passes/passes.hpp"
#include "graph/passes/patterns.hpp"

namespace sporkle::model {
namespace {

class RotationMatcher : Patterns {
 public:
  using Patterns::Patterns;

  /// Builds `a + turned(x) * sines` from views and Maps, which then make one chain.
  std::optional<Id> rebuild(Builder& b, const Node& node) const {
    if (call_of("add", node.output()) == nullptr) return std::nullopt;
    for (const std::size_t side : {0U, 1U}) {
      const Node* const product = sole_product(node.argument(side));
      for (std::size_t factor = 0; product != nullptr && factor < 2; ++factor) {
        const std::optional<Id> x = turned_in(product->argument(factor));
        if (x && b.shape(*x) == b.shape(node.output()) && is_storage(b.dtype(*x)))
          return rotated(b, node, *x, product->argument(1 - factor), node.argument(1 - side));
      }
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] const Node* sole_product(Id id) const {
    return uses_.sole_producer<Map>(id) != nullptr ? call_of("multiply", id) : nullptr;
  }

  // The value of which it is that half, along the last axis.
  [[nodiscard]] std::optional<Id> halved_in(Id id, std::int64_t half) const {
    const Node* const node = uses_.producer(id);
    const Index* const index = node != nullptr ? node->as<Index>() : nullptr;
    if (index == nullptr) return std::nullopt;
    Dims whole = graph_.values[id].shape;
    Dims start(whole.size());
    start.back() = whole.back() * half;
    whole.back() = whole.back() * 2;
    for (std::size_t axis = 0; axis < index->axes.size(); ++axis) {
      if (index->axes[axis].source != axis || index->axes[axis].step != 1) return std::nullopt;
    }
    if (graph_.values[node->inputs[0]].shape != whole ||
        (index->start.empty() ? Dims(whole.size()) : index->start) != start)
      return std::nullopt;
    return node->inputs[0];
  }

  [[nodiscard]] std::optional<Id> turned_in(Id id) const {
    const Node* const joined = uses_.sole_producer<Concat>(id);
    if (joined == nullptr || joined->inputs.size() != 2 ||
        joined->as<Concat>()->axis + 1 != graph_.values[id].shape.size())
      return std::nullopt;
    const Node* const negated = call_of("negate", joined->inputs[0]);
    const std::optional<Id> x = halved_in(joined->inputs[1], 0);
    return negated != nullptr && x == halved_in(negated->argument(0), 1) ? x : std::nullopt;
  }

  Id rotated(Builder& b, const Node& sum, Id x, Id sines, Id addend) const {
    const Dims whole = b.shape(x);
    const auto split = [&](Id id) {
      Dims shape = b.shape(id);
      if (shape.empty() || shape.back() != whole.back()) {
        shape.emplace_back(1);
      } else {
        shape.back() = 2;
        shape.push_back(whole.back() / 2);
      }
      return b.reshape(id, shape);
    };
    const Node* const product = sole_product(addend);
    const Id straight =
        product != nullptr
            ? b.map("multiply", {split(product->argument(0)), split(product->argument(1))})
            : split(addend);
    const Id signs = b.constant(Constant::of(std::vector{-1.0F, 1.0F}).reshaped({2, 1}));
    const Id turned = b.map("multiply", {b.slice(split(x), whole.size() - 1, 1, 2, -1), signs});
    const Id y = b.map("add", {straight, b.map("multiply", {turned, split(sines)})});
    return b.reshape(b.narrow(y, b.dtype(sum.output())), whole);
  }
};

}  // namespace

void split_rotations(Graph& graph) {
  const RotationMatcher matcher(graph);
  replace_nodes(graph,
                [&](Builder& builder, const Node& node) { return matcher.rebuild(builder, node); });
}

}  // namespace sporkle::model
