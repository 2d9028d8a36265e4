// Exporters write a group norm as a norm of flattened groups, which would move every element of an
// image that has its channels last. Splitting only the channels moves none.
#include <algorithm>

#include "graph/passes/passes.hpp"
#include "graph/passes/patterns.hpp"

namespace sporkle::model {
namespace {

class GroupNormMatcher : Patterns {
 public:
  using Patterns::Patterns;

  /// Builds the same result on the split image, with one function after the scale and the bias.
  std::optional<Id> rebuild(Builder& b, const Node& node) const {
    const Map* const map = node.as<Map>();
    const bool is_activation = map != nullptr && !map->is_cast() && node.inputs.size() == 1 &&
                               !map->function().empty() && map->chain.links[0].terms.size() == 1;
    const std::optional<GroupNorm> found = is_activation
                                               ? group_norm_in(b, sole_producer_of(node.inputs[0]))
                                               : group_norm_in(b, &node);
    if (!found) return std::nullopt;
    Id y = b.norm(b.reshape(found->image, found->split), found->how, found->scale, found->bias);
    if (is_activation) y = b.map(map->function(), {y});
    return b.reshape(b.narrow(y, b.dtype(node.output())), b.shape(node.output()));
  }

 private:
  struct GroupNorm {
    Id image;
    Dims split;  ///< The batch, the groups, a group's channels and the image's other axes.
    Norm how;
    std::optional<Id> scale{};
    std::optional<Id> bias{};
  };

  [[nodiscard]] const Node* sole_producer_of(Id id) const {
    const Node* const map = uses_.sole_producer<Map>(id);
    return map != nullptr ? map : uses_.sole_producer<Reshape>(id);
  }

  [[nodiscard]] std::optional<GroupNorm> group_norm_in(Builder& b, const Node* node) const {
    if (node == nullptr) return std::nullopt;
    return node->as<Map>() != nullptr ? after_affine(b, *node) : after_reshape(b, *node);
  }

  [[nodiscard]] std::optional<GroupNorm> after_reshape(Builder& b, const Node& back) const {
    const Node* const norm =
        back.as<Reshape>() != nullptr ? uses_.sole_producer<Norm>(back.inputs[0]) : nullptr;
    const Node* const into = norm != nullptr ? uses_.producer(norm->inputs[0]) : nullptr;
    if (into == nullptr || into->as<Reshape>() == nullptr) return std::nullopt;
    const Dims image = b.shape(into->inputs[0]);
    const Dims groups = b.shape(into->output());
    if (image != b.shape(back.output()) || image.size() < 3 || groups.size() < 3 ||
        image[0] != groups[0] || !groups[1].is_constant() ||
        !std::ranges::is_permutation(norm->as<Norm>()->axes, axes_after_groups(groups)))
      return std::nullopt;
    const std::optional<Dim> channels = exact_quotient(image[1], groups[1]);
    if (!channels || image.size() + 2 > builtin::kMaxRank) return std::nullopt;

    GroupNorm found{.image = into->inputs[0], .split = image, .how = *norm->as<Norm>()};
    found.split[1] = *channels;
    found.split.insert(found.split.begin() + 1, groups[1]);
    found.how.axes = axes_after_groups(found.split);
    for (std::size_t input = 1; input < norm->inputs.size(); ++input) {
      std::optional<Id>& factor = input == 1 ? found.scale : found.bias;
      factor = norm->inputs[input];
      if (groups != found.split) factor = along_channels(b, *factor, groups, found.split, 1);
      if (!factor) return std::nullopt;
    }
    return found;
  }

  // A constant's product or sum with a group norm is one too.
  [[nodiscard]] std::optional<GroupNorm> after_affine(Builder& b, const Node& node) const {
    const std::string_view function = node.as<Map>()->function();
    if (function != "multiply" && function != "add") return std::nullopt;
    const std::size_t side = graph_.values[node.argument(0)].constant ? 0 : 1;
    const Id constant = node.argument(side);
    if (!graph_.values[constant].constant || !is_storage(b.dtype(constant))) return std::nullopt;
    std::optional<GroupNorm> found = group_norm_in(b, sole_producer_of(node.argument(1 - side)));
    if (!found) return std::nullopt;
    const std::optional<Id> factor =
        along_channels(b, constant, b.shape(found->image), found->split, found->split[2]);
    if (!factor) return std::nullopt;
    const auto applied = [&](std::optional<Id> earlier) {
      return earlier ? b.map(function, {*earlier, *factor}) : *factor;
    };
    if (function == "multiply") found->scale = applied(found->scale);
    if (function == "add" || found->bias) found->bias = applied(found->bias);
    return found;
  }

  static Axes axes_after_groups(const Dims& shape) {
    const Order all = row_major(shape.size());
    return {all.begin() + 2, all.end()};
  }

  // What is broadcast to `whole` along all but its second axis, with so many elements to a group.
  static std::optional<Id> along_channels(Builder& b, Id factor, const Dims& whole,
                                          const Dims& split, const Dim& in_group) {
    Dims own = b.shape(factor);
    if (own.size() > whole.size()) return std::nullopt;
    own.insert(own.begin(), whole.size() - own.size(), 1);
    if (product_of(own) != own[1]) return std::nullopt;
    Dims shape(split.size(), 1);
    if (own[1] == 1) return b.reshape(factor, shape);
    if (own[1] != whole[1]) return std::nullopt;
    shape[1] = split[1];
    shape[2] = in_group;
    return b.reshape(factor, shape);
  }
};

}  // namespace

void split_group_norms(Graph& graph) {
  const GroupNormMatcher matcher(graph);
  replace_nodes(graph,
                [&](Builder& builder, const Node& node) { return matcher.rebuild(builder, node); });
}

}  // namespace sporkle::model
