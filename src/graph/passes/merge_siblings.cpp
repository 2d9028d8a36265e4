// Layers that read one input, such as attention's Q, K and V, become one with all their filters.
// Each result is then a slice of that layer's.
#include <algorithm>
#include <cstring>
#include <map>
#include <span>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

using Siblings = std::vector<const Node*>;

// Along the first axis. It loads one part at a time, and holds none.
Constant stacked(const std::vector<Constant>& parts, DType dtype) {
  Shape shape = parts.front().shape();
  shape[0] = 0;
  std::string how = "stacked";
  for (const Constant& part : parts) {
    shape[0] += part.shape()[0];
    how += ", " + part.origin();
  }
  return Constant::derived(dtype, shape, how, {}, [=](const std::vector<Constant>& /*sources*/) {
    Array whole(shape, dtype);
    auto* next = static_cast<std::byte*>(whole.data());
    for (const Constant& part : parts) {
      Constant loaded = part.loaded();
      if (part.dtype() != dtype) loaded = Constant(Array(loaded.view(), dtype));
      next = std::copy_n(static_cast<const std::byte*>(loaded.view().data()),
                         byte_count(part.shape(), dtype), next);
    }
    return whole;
  });
}

class SiblingMerger {
 public:
  SiblingMerger(Graph& graph, Layout layout)
      : graph_(graph), layout_(layout), readers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const Id input : node.inputs) readers_[input].push_back(&node);
    }
  }

  void run() {
    std::map<const Node*, std::vector<Node>> replacements;
    for (const Siblings& siblings : without_shared_weights(find_siblings())) {
      for (const Node* const sibling : siblings) replacements.try_emplace(sibling);
      replacements[siblings.front()] = merged(siblings);
    }
    std::vector<Node> nodes;
    for (Node& node : graph_.nodes) {
      const auto found = replacements.find(&node);
      if (found == replacements.end()) {
        nodes.push_back(std::move(node));
      } else {
        std::ranges::move(found->second, std::back_inserter(nodes));
      }
    }
    graph_.nodes = std::move(nodes);
  }

 private:
  [[nodiscard]] const Value& result_of(const Node& node) const {
    return graph_.values[node.output()];
  }
  [[nodiscard]] const std::optional<Constant>& constant(const Node& layer, plan::Slot slot) const {
    return graph_.values[layer.inputs[slot]].constant;
  }
  [[nodiscard]] std::vector<Constant> constants(const Siblings& layers, plan::Slot slot) const {
    std::vector<Constant> all;
    all.reserve(layers.size());
    for (const Node* const layer : layers) all.push_back(engaged(constant(*layer, slot)));
    return all;
  }
  [[nodiscard]] std::size_t axis_of(const Node& layer) const {
    return layer.as<Convolve>()->filter_axis(result_of(layer).shape.size());
  }

  // Whether the value's readers would copy it no more often as a `slice` than `alone`.
  [[nodiscard]] bool is_read_in_place(Id id, const View& alone, const View& slice) const {
    const auto is_copied_anyway = [&] { return !alone.is_dense_in(row_major(alone.shape.size())); };
    if (std::ranges::count(graph_.outputs, id, &Graph::Port::value) > 0 && !is_copied_anyway())
      return false;
    return std::ranges::all_of(readers_[id], [&](const Node* reader) {
      if (reader->is_view()) {
        const std::optional<View> next = alone.through(*reader, result_of(*reader).shape);
        const std::optional<View> other = slice.through(*reader, result_of(*reader).shape);
        return !next || (other && is_read_in_place(reader->output(), *next, *other));
      }
      if (const auto* const concat = reader->as<Concat>()) return alone.strides[concat->axis] != 1;
      if (reader->as<Multiply>() != nullptr) {
        const auto grain =
            static_cast<std::int64_t>(hal::kBufferGrain / size_of(graph_.values[id].dtype));
        return exact_quotient(slice.offset, grain) || !exact_quotient(alone.offset, grain);
      }
      if (reader->as<Gather>() != nullptr || reader->as<Launch>() != nullptr)
        return is_copied_anyway();
      return reader->as<Reduce>() == nullptr && reader->as<Resample>() == nullptr &&
             reader->as<Softmax>() == nullptr && reader->as<Norm>() == nullptr;
    });
  }

  // `before` counts the filters that would precede its own.
  [[nodiscard]] bool can_be_slice(const Node& node, std::int64_t before) const {
    const Convolve& convolve = *node.as<Convolve>();
    const Value& result = result_of(node);
    if (node.inputs.size() > conv::kResidual || convolve.groups > 1 || convolve.tail.function ||
        convolve.shuffle.phases() > 1 || !is_storage(result.dtype) ||
        (layout_ != Layout::nhwc && !convolve.is_product) || !constant(node, conv::kWeights) ||
        !constant(node, conv::kBias) || result.shape[axis_of(node)].hint() % 8 != 0)
      return false;
    const Order order = filters_last(convolve, result.shape.size());
    Dims wider = result.shape;
    wider[order.back()] = wider[order.back()] + std::max<std::int64_t>(before, 8);
    const View slice{0, before, result.shape, View::dense(wider, order).strides};
    return is_read_in_place(node.output(), View::dense(result.shape, order), slice);
  }

  [[nodiscard]] bool are_alike(const Node& first, const Node& second) const {
    const Convolve& a = *first.as<Convolve>();
    const Convolve& b = *second.as<Convolve>();
    if (a.y != b.y || a.x != b.x || a.activation != b.activation || a.is_product != b.is_product ||
        a.is_exact != b.is_exact || a.order != b.order ||
        result_of(first).dtype != result_of(second).dtype)
      return false;
    Dims shape = result_of(second).shape;
    shape[axis_of(first)] = result_of(first).shape[axis_of(first)];
    return shape == result_of(first).shape;
  }

  [[nodiscard]] bool can_join(const Siblings& siblings, const Node& node) const {
    const Dims& shape = result_of(node).shape;
    const Dim& filters = shape[axis_of(node)];
    std::int64_t before = 0;
    for (const Node* const sibling : siblings)
      before += result_of(*sibling).shape[axis_of(*sibling)].hint();
    if (!are_alike(*siblings.front(), node) || !can_be_slice(node, before)) return false;
    const Constant& own = engaged(constant(node, conv::kWeights));
    const std::int64_t all = before + filters.hint();
    Dims whole = shape;
    whole[axis_of(node)] = all;
    return byte_count({all, own.size() / filters.hint()}, own.dtype()) <= kMostFusedWeightBytes &&
           guard_within(product_of(whole), 1, INT32_MAX);
  }

  // A result that is made early takes memory until it is read, so siblings must be near each other.
  [[nodiscard]] std::vector<Siblings> find_siblings() const {
    constexpr std::size_t kMostLayersBetween = 2;
    struct Open {
      std::size_t place;   // Among those found.
      std::size_t latest;  // The number of its last layer.
    };
    std::vector<Siblings> found;
    std::multimap<Id, Open> by_input;
    std::size_t number = 0;
    for (const Node& node : graph_.nodes) {
      if (node.as<Convolve>() == nullptr) continue;
      ++number;
      const auto [first, last] = by_input.equal_range(node.inputs[conv::kInput]);
      const auto open = std::find_if(first, last, [&](const auto& entry) {
        return number - entry.second.latest <= kMostLayersBetween + 1 &&
               can_join(found[entry.second.place], node);
      });
      if (open != last) {
        found[open->second.place].push_back(&node);
        open->second.latest = number;
      } else if (readers_[node.inputs[conv::kInput]].size() > 1 && can_be_slice(node, 0)) {
        by_input.insert({node.inputs[conv::kInput], {found.size(), number}});
        found.push_back({&node});
      }
    }
    std::erase_if(found, [](const Siblings& siblings) { return siblings.size() < 2; });
    return found;
  }

  // Weights that another layer reads too would be held twice, unless it is merged in the same way.
  [[nodiscard]] std::vector<Siblings> without_shared_weights(std::vector<Siblings> all) const {
    if (all.empty()) return all;
    std::map<std::string, int> uses;
    for (const Node& node : graph_.nodes) {
      if (node.as<Convolve>() != nullptr && constant(node, conv::kWeights))
        ++uses[engaged(constant(node, conv::kWeights)).origin()];
    }
    const auto origins_of = [&](const Siblings& siblings) {
      std::vector<std::string> origins;
      origins.reserve(siblings.size());
      for (const Constant& weights : constants(siblings, conv::kWeights))
        origins.push_back(weights.origin());
      return origins;
    };
    std::map<std::vector<std::string>, int> merges;
    for (const Siblings& siblings : all) ++merges[origins_of(siblings)];
    std::erase_if(all, [&](const Siblings& siblings) {
      const std::vector<std::string> origins = origins_of(siblings);
      return std::ranges::any_of(
          origins, [&](const std::string& each) { return uses[each] != merges[origins]; });
    });
    return all;
  }

  // The one layer, and then the slices.
  std::vector<Node> merged(const Siblings& siblings) {
    Node layer = *siblings.front();
    for (const plan::Slot slot : {conv::kWeights, conv::kBias}) {
      const std::vector<Constant> parts = constants(siblings, slot);
      const DType dtype = parts.front().dtype();
      const bool agree = std::ranges::count(parts, dtype, &Constant::dtype) == std::ssize(parts);
      layer.inputs[slot] = graph_.add(stacked(parts, agree ? dtype : DType::float32));
    }
    const std::size_t axis = axis_of(layer);
    Value whole = result_of(layer);
    whole.shape[axis] = graph_.values[layer.inputs[conv::kBias]].shape[0];
    Index index{.axes = {}, .start = Dims(whole.shape.size())};
    for (const std::size_t each : row_major(whole.shape.size())) index.axes.push_back({each, 1});
    layer.outputs = {graph_.add(std::move(whole))};

    std::vector nodes{layer};
    for (const Node* const sibling : siblings) {
      nodes.push_back({sibling->name, index, layer.outputs, sibling->outputs});
      index.start[axis] = index.start[axis] + result_of(*sibling).shape[axis];
    }
    return nodes;
  }

  Graph& graph_;
  Layout layout_;
  std::vector<std::vector<const Node*>> readers_;  // By value.
};

}  // namespace

void merge_siblings(Graph& graph, Layout layout) {
  SiblingMerger(graph, layout).run();
}

}  // namespace sporkle::model
