// Finds attention where exporters spell it out, and takes it apart again.
//
// Whatever the spelling, it is a product whose left operand is a softmax of another product. The
// matcher walks back from the one product to the other, and collects what lies between: scales,
// masks, casts, and reshapes that only divide the batch in another way.
#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "graph/attention.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/patterns.hpp"

namespace sporkle::model {
namespace {

Dims batch_of(const Dims& shape) {
  return {shape.begin(), shape.end() - 2};
}

/// One of the axes that two ways to divide a batch have in common.
struct BatchAxis {
  Dim extent;
  std::size_t in_second;  ///< The second's axis that it is a part of.
};

// The fewest axes of which both are made. The two have equal products.
std::optional<std::vector<BatchAxis>> common_axes(Dims first, Dims second) {
  const auto count_left = [](Dims& dims) {
    while (!dims.empty() && dims.back() == 1) dims.pop_back();
    return std::ssize(dims) - std::ranges::count(dims, Dim(1));
  };
  std::vector<BatchAxis> axes;
  while (count_left(first) > 0 && count_left(second) > 0) {
    // An axis that is alone is the product of the other's, whether or not that is provable.
    const bool is_second_alone = count_left(second) == 1;
    const bool is_last = is_second_alone || count_left(first) == 1;
    const bool takes_first =
        is_last ? is_second_alone : exact_quotient(second.back(), first.back()).has_value();
    Dims& inner = takes_first ? first : second;
    Dims& outer = takes_first ? second : first;
    if (is_last) {
      for (; count_left(inner) > 0; inner.pop_back())
        axes.insert(axes.begin(), {inner.back(), second.size() - 1});
      break;
    }
    const std::optional<Dim> rest = exact_quotient(outer.back(), inner.back());
    if (!rest) return std::nullopt;
    axes.insert(axes.begin(), {inner.back(), second.size() - 1});
    outer.back() = *rest;
    inner.pop_back();
  }
  return axes;
}

Dims extents_of(const std::vector<BatchAxis>& axes) {
  Dims extents(axes.size());
  std::ranges::transform(axes, extents.begin(), &BatchAxis::extent);
  return extents;
}

Id swap_last_axes(Builder& b, Id x) {
  Axes order = row_major(b.rank(x));
  std::swap(order.end()[-2], order.back());
  return b.transpose(x, order);
}

class AttentionMatcher : Patterns {
 public:
  explicit AttentionMatcher(const Graph& graph) : Patterns(graph), readers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const Id input : node.inputs) readers_[input].push_back(&node);
    }
    for (const Graph::Port& output : graph.outputs) readers_[output.value].push_back(nullptr);
  }

  /// Builds the Attention node that gives the same result, if there is one.
  std::optional<Id> rebuild(Builder& b, const Node& node) const {
    if (!is_plain_product(&node)) return std::nullopt;
    // Some models multiply the transposes, and so get the result's.
    const Node* const swap = uses_.producer(node.inputs[1]);
    for (const bool is_transposed : {false, true}) {
      if (is_transposed && !swaps_last_axes(swap)) break;
      Match match{.parts = {&node}};
      if (is_transposed) match.parts.insert(swap);
      if (!follow_weights(is_transposed ? swap->inputs[0] : node.inputs[0], match) ||
          !is_private(match, node))
        continue;
      const Head values = head_in(node.inputs[is_transposed ? 0 : 1], is_transposed, false);
      return build(b, match, values, node, is_transposed);
    }
    return std::nullopt;
  }

 private:
  /// A mask as the graph has it.
  struct FoundMask {
    AppliedMask applied;
    Dims scores;       ///< The shape to which it is broadcast.
    float factor = 1;  ///< Of a bias.
  };
  struct Match {
    std::set<const Node*> parts;  ///< Those that have an element for each score.
    attention::Guard guard = attention::Guard::none;
    std::vector<FoundMask> masks{};  ///< The last to apply comes first.
    double scale = 1;
    std::optional<Id> row_factor{};  ///< A tensor that scales the products, alike for all keys.
    const Node* product = nullptr;
  };
  /// Queries, keys or values, as they were before they were scaled and their batch reshaped.
  struct Head {
    Id value;
    bool is_transposed;
    double scale = 1;
  };
  struct Scaled {
    Id x;
    double factor;
  };

  [[nodiscard]] Dims shape(Id id) const { return graph_.values[id].shape; }
  [[nodiscard]] DType dtype(Id id) const { return graph_.values[id].dtype; }

  [[nodiscard]] bool is_plain_product(const Node* node) const {
    const auto is_real = [this](Id id) { return is_storage(dtype(id)); };
    return node != nullptr && node->as<Multiply>() != nullptr && !node->is_exact_layer() &&
           is_real(node->output()) && std::ranges::all_of(node->inputs, is_real);
  }

  // A reshape or a view that leaves each matrix as it is, but for the order of these two axes.
  [[nodiscard]] bool keeps_matrices(const Node& node, bool swaps) const {
    const Dims before = shape(node.inputs[0]);
    const Dims after = shape(node.output());
    return before.size() >= 2 && after.size() >= 2 &&
           before.back() == after.end()[swaps ? -2 : -1] &&
           before.end()[-2] == after.end()[swaps ? -1 : -2];
  }

  [[nodiscard]] bool reshapes_batch(const Node* node) const {
    return node != nullptr && node->as<Reshape>() != nullptr && keeps_matrices(*node, false);
  }

  [[nodiscard]] bool swaps_last_axes(const Node* node) const {
    const Index* const index = node != nullptr ? node->as<Index>() : nullptr;
    if (index == nullptr || !keeps_matrices(*node, true) ||
        batch_of(shape(node->inputs[0])) != batch_of(shape(node->output())))
      return false;
    Axes order = row_major(index->axes.size());
    std::swap(order.end()[-2], order.back());
    return std::ranges::equal(index->axes, order, [](const Index::Axis& axis, std::size_t source) {
      return axis.source == source && axis.step == 1;
    });
  }

  [[nodiscard]] bool casts_reals(const Node* node) const {
    return node != nullptr && node->as<Map>() != nullptr && node->as<Map>()->is_cast() &&
           is_storage(dtype(node->inputs[0])) && is_storage(dtype(node->output()));
  }

  // Goes back through casts, and through reshapes of the batch.
  Id before_moves(Id id, Match& match) const {
    for (const Node* node = uses_.producer(id); casts_reals(node) || reshapes_batch(node);
         node = uses_.producer(id)) {
      match.parts.insert(node);
      id = node->inputs[0];
    }
    return id;
  }

  // The two arguments of that function, with one that has the result's shape first.
  [[nodiscard]] std::vector<std::array<Id, 2>> arguments_of(std::string_view function, Id id,
                                                            bool commutes) const {
    std::vector<std::array<Id, 2>> ways;
    const Node* const node = call_of(function, id);
    for (std::size_t side = 0; node != nullptr && side < (commutes ? 2U : 1U); ++side) {
      const Id x = node->argument(side);
      const Id other = node->argument(1 - side);
      if (x != other && shape(x) == shape(id) && is_storage(dtype(x)) && is_storage(dtype(other)))
        ways.push_back({x, other});
    }
    return ways;
  }

  // A value times an ordinary number, or over one. Some exporters also add zero.
  [[nodiscard]] std::optional<Scaled> scaled_in(Id id) const {
    for (const std::string_view function : {"multiply", "divide", "add"}) {
      for (const auto& [x, other] : arguments_of(function, id, function != "divide")) {
        const double number = graph_.scalar(other).value_or(NAN);
        if (function == "add" && number == 0) return Scaled{x, 1};
        if (function != "add" && std::abs(number) > 1e-6 && std::abs(number) < 1e6)
          return Scaled{x, function == "divide" ? 1 / number : number};
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] Head head_in(Id id, bool is_transposed, bool takes_scale) const {
    Head head{id, is_transposed};
    while (const Node* const node = uses_.producer(head.value)) {
      if (const auto scaled = takes_scale ? scaled_in(head.value) : std::nullopt) {
        head.value = scaled->x;
        head.scale *= scaled->factor;
        continue;
      }
      const bool widens = casts_reals(node) && dtype(head.value) == DType::float32;
      const bool swaps = swaps_last_axes(node);
      if (!widens && !swaps && !reshapes_batch(node)) break;
      head.value = node->inputs[0];
      head.is_transposed = head.is_transposed != swaps;
    }
    return head;
  }

  [[nodiscard]] const Node* reduction_of(Id id, Id x, Reduce::Combining combining,
                                         Reduce::Term term) const {
    const Node* const node = uses_.producer(id);
    const Reduce* const reduce = node != nullptr ? node->as<Reduce>() : nullptr;
    const bool suits = reduce != nullptr && node->inputs[0] == x && reduce->divisor == 1 &&
                       reduce->combining == combining && reduce->term == term &&
                       reduce->axes == Axes{shape(x).size() - 1};
    return suits ? node : nullptr;
  }

  // What it is the softmax of, along the last axis. That of a long row has been decomposed.
  std::optional<Id> softmax_in(Id id, Match& match) const {
    const Node* const node = uses_.producer(id);
    if (node == nullptr) return std::nullopt;
    if (const auto* const softmax = node->as<Softmax>()) {
      if (softmax->takes_log || softmax->axes != Axes{shape(id).size() - 1}) return std::nullopt;
      match.parts.insert(node);
      return node->inputs[0];
    }
    const Node* const terms =
        call_of("divide", id) != nullptr ? call_of("exp", node->argument(0)) : nullptr;
    const Node* const shifted =
        terms != nullptr ? call_of("subtract", terms->argument(0)) : nullptr;
    if (shifted == nullptr) return std::nullopt;
    using enum Reduce::Combining;
    const Id x = shifted->argument(0);
    const Node* const peak = reduction_of(shifted->argument(1), x, largest, Reduce::Term::plain);
    const Node* const total = reduction_of(node->argument(1), x, sum, Reduce::Term::exponential);
    if (peak == nullptr || total == nullptr || total->inputs[1] != peak->output())
      return std::nullopt;
    match.parts.insert({node, terms, shifted, peak, total});
    return x;
  }

  bool follow_weights(Id id, Match& match) const {
    id = before_moves(id, match);
    if (const Node* const choice = call_of("choose", id)) {
      const Node* const test = call_of("differs", choice->argument(0));
      id = choice->argument(2);
      if (test == nullptr || test->inputs != std::vector{id} ||
          graph_.scalar(choice->argument(1)) != 0.0F || shape(id) != shape(choice->output()))
        return false;
      match.parts.insert({choice, test});
      match.guard = attention::Guard::nan_rows;
    }
    const std::optional<Id> scores = softmax_in(before_moves(id, match), match);
    return scores && follow_scores(*scores, match);
  }

  // The choice by a boolean between a number and something else, which it gives too.
  [[nodiscard]] std::vector<std::pair<AppliedMask, Id>> choices_in(Id id,
                                                                   attention::Mask::Kind kind,
                                                                   double factor) const {
    std::vector<std::pair<AppliedMask, Id>> ways;
    const Node* const choice = call_of("choose", id);
    if (choice == nullptr || dtype(choice->argument(0)) != DType::boolean) return ways;
    for (const bool hides_if : {true, false}) {
      const std::optional<float> fill = graph_.scalar(choice->argument(hides_if ? 1 : 2));
      if (!fill) continue;
      const attention::Mask mask{
          .kind = kind, .hides_if = hides_if, .fill = *fill * static_cast<float>(factor)};
      ways.push_back({{mask, choice->argument(0)}, choice->argument(hides_if ? 2 : 1)});
    }
    return ways;
  }

  // A choice between zero and a number is read as its boolean, which is smaller.
  [[nodiscard]] FoundMask addend_in(Id id, Id scores, double factor) const {
    using enum attention::Mask::Kind;
    for (const auto& [applied, other] : choices_in(id, penalty, factor)) {
      if (graph_.scalar(other) == 0.0F) return {applied, shape(scores)};
    }
    return {{{.kind = bias}, id}, shape(scores), static_cast<float>(factor)};
  }

  // The ways in which it may be earlier scores under a mask.
  [[nodiscard]] std::vector<std::pair<FoundMask, Id>> masks_in(Id id, double scale) const {
    std::vector<std::pair<FoundMask, Id>> ways;
    for (const auto& [x, other] : arguments_of("add", id, true))
      ways.emplace_back(addend_in(other, id, scale), x);
    for (const auto& [x, other] : arguments_of("subtract", id, false))
      ways.emplace_back(addend_in(other, id, -scale), x);
    for (const auto& [applied, x] : choices_in(id, attention::Mask::Kind::replacement, scale)) {
      if (shape(x) == shape(id) && is_storage(dtype(x))) ways.push_back({{applied, shape(id)}, x});
    }
    return ways;
  }

  // It changes the match only if it reaches the product.
  bool follow_scores(Id id, Match& found) const {
    constexpr std::size_t kMostSteps = 32;
    constexpr std::size_t kMostMasks = 6;
    Match match = found;
    id = before_moves(id, match);
    const Node* const node = uses_.producer(id);
    if (node == nullptr || match.parts.size() > kMostSteps || match.masks.size() > kMostMasks)
      return false;
    match.parts.insert(node);
    const auto accept = [&] {
      found = std::move(match);
      return true;
    };
    if (is_plain_product(node)) {
      match.product = node;
      return accept();
    }
    if (const std::optional<Scaled> scaled = scaled_in(id)) {
      match.scale *= scaled->factor;
      return follow_scores(scaled->x, match) && accept();
    }
    for (const auto& [x, factor] : arguments_of("multiply", id, true)) {
      const Dims own = shape(factor);
      if (!is_plain_product(uses_.producer(x)) || (!own.empty() && own.back() != 1)) continue;
      match.row_factor = factor;
      return follow_scores(x, match) && accept();
    }
    for (const auto& [mask, x] : masks_in(id, match.scale)) {
      match.masks.push_back(mask);
      if (follow_scores(x, match)) return accept();
      match.masks.pop_back();
    }
    return false;
  }

  // Whether nothing else reads the scores or the weights.
  [[nodiscard]] bool is_private(const Match& match, const Node& last) const {
    const auto is_part = [&](const Node* reader) { return match.parts.contains(reader); };
    return std::ranges::all_of(match.parts, [&](const Node* part) {
      return part == &last || std::ranges::all_of(readers_[part->output()], is_part);
    });
  }

  // Whether it is a constant, or a view of one, that changes no score.
  [[nodiscard]] bool is_idle(const AppliedMask& applied) const {
    Id id = applied.operand;
    while (uses_.producer(id) != nullptr && uses_.producer(id)->is_view())
      id = uses_.producer(id)->inputs[0];
    if (!graph_.values[id].constant) return false;
    const Constant values = engaged(graph_.values[id].constant).loaded();
    const bool hides_if = applied.mask.kind == attention::Mask::Kind::bias || applied.mask.hides_if;
    return std::ranges::none_of(std::views::iota(std::int64_t{0}, values.size()),
                                [&](std::int64_t i) { return (values.at(i) != 0) == hides_if; });
  }

  // With the axes of that batch, along which it is broadcast as before.
  static std::optional<AppliedMask> rebatched(Builder& b, const FoundMask& found,
                                              const Dims& batch) {
    const auto axes = common_axes(batch, batch_of(found.scores));
    if (!axes || axes->size() != batch.size()) return std::nullopt;
    Dims own = b.shape(found.applied.operand);
    own.insert(own.begin(), found.scores.size() - own.size(), 1);
    Dims wanted;
    for (const auto& [extent, axis] : *axes) wanted.push_back(own[axis] == 1 ? 1 : extent);
    wanted.insert(wanted.end(), own.end() - 2, own.end());
    const Id operand = b.reshape(found.applied.operand, wanted);
    return AppliedMask{
        found.applied.mask,
        found.factor == 1 ? operand : b.map("multiply", {operand, b.scalar(found.factor)})};
  }

  // One batch serves all the operands. It is divided as finely as the masks need, and as spares the
  // heads a copy.
  static std::optional<Dims> batch_for(const Builder& b, const std::vector<FoundMask>& masks,
                                       const std::array<Head, 3>& heads, Dims batch) {
    std::erase(batch, Dim(1));
    for (const FoundMask& mask : masks) {
      const auto axes = common_axes(batch, batch_of(mask.scores));
      if (!axes) return std::nullopt;
      batch = extents_of(*axes);
    }
    for (const Head& head : heads) {
      const auto axes = common_axes(batch, batch_of(b.shape(head.value)));
      if (axes && axes->size() <= attention::kBatchAxes) batch = extents_of(*axes);
    }
    return batch;
  }

  std::optional<Id> build(Builder& b, Match match, const Head& values, const Node& last,
                          bool is_transposed) const {
    std::array heads{head_in(match.product->inputs[0], false, true),
                     head_in(match.product->inputs[1], true, true), values};
    if (match.row_factor)
      heads[0] = {b.map("multiply", {match.product->inputs[0], *match.row_factor}), false};
    std::erase_if(match.masks, [this](const FoundMask& mask) { return is_idle(mask.applied); });
    const Dims result = shape(last.output());
    const std::optional<Dims> batch = batch_for(b, match.masks, heads, batch_of(result));
    const auto scale = static_cast<float>(match.scale * heads[0].scale * heads[1].scale);
    if (!batch || !std::isnormal(scale)) return std::nullopt;

    std::vector<AppliedMask> masks;
    for (const FoundMask& found : match.masks | std::views::reverse) {
      const std::optional<AppliedMask> mask = rebatched(b, found, *batch);
      if (!mask) return std::nullopt;
      masks.push_back(*mask);
    }
    std::array<Id, 3> operands{};
    std::ranges::transform(heads, operands.begin(), [&](const Head& head) {
      const Id x = head.is_transposed ? swap_last_axes(b, head.value) : head.value;
      Dims wanted = *batch;
      wanted.insert(wanted.end(), {b.shape(x).end()[-2], b.shape(x).back()});
      return b.reshape(x, wanted);
    });
    const Id mixed = attend(b, operands, std::move(masks), {.scale = scale, .guard = match.guard},
                            dtype(last.output()));
    return b.reshape(is_transposed ? swap_last_axes(b, mixed) : mixed, result);
  }

  std::vector<std::vector<const Node*>> readers_;  // By value. Null is an output of the graph.
};

// The reshapes of a result must not keep it from lying with its heads joined. One whose heads are
// folded into the batch and then unfolded need never be folded. Exporters also reshape it to its
// own shape, with sizes that are not provably the same.
void simplify_reshapes(Graph& graph) {
  const Uses uses(graph);
  const auto made_by = [&]<class Kind>(Id id, const Kind& /*kind*/) {
    return uses.producer(id) != nullptr && uses.producer(id)->as<Kind>() != nullptr;
  };
  for (Node& node : graph.nodes) {
    if (node.as<Reshape>() == nullptr) continue;
    Id& input = node.inputs[0];
    const Id source = made_by(input, Reshape()) ? uses.producer(input)->inputs[0] : input;
    if (!made_by(source, Attention())) continue;
    input = source;
    const Dims& before = graph.values[source].shape;
    const Dims& after = graph.values[node.output()].shape;
    if (hints_of(before) == hints_of(after)) guard_equal(before, after);
  }
}

}  // namespace

void fuse_attention(Graph& graph) {
  const AttentionMatcher matcher(graph);
  replace_nodes(graph,
                [&](Builder& builder, const Node& node) { return matcher.rebuild(builder, node); });
  simplify_reshapes(graph);
  graph.sweep();
}

void decompose_attention(Graph& graph) {
  replace_nodes(graph, [&](Builder& builder, const Node& node) -> std::optional<Id> {
    const auto* const how = node.as<Attention>();
    if (how == nullptr) return std::nullopt;
    return builder.cast(how->decompose(builder, node.inputs), builder.dtype(node.output()));
  });
}

}  // namespace sporkle::model
