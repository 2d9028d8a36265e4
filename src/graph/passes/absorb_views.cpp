// A convolution takes over the views of its result that only rename its elements, or that are a
// shuffle. What follows them can then be fused into it as well.
#include <algorithm>
#include <cstring>
#include <ranges>

#include "core/shape.hpp"
#include "graph/passes/absorb.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

/// Views that lead from a convolution, in which each value has one reader.
struct ViewsOfLayer {
  const Node* convolution;
  std::vector<const Node*> views;  ///< The last comes first.

  static std::optional<ViewsOfLayer> ending_in(const Graph& graph, const Uses& uses,
                                               const Node& last) {
    ViewsOfLayer found{&last, {}};
    while (found.convolution != nullptr && found.convolution->is_view()) {
      const Id input = found.convolution->inputs[0];
      found.views.push_back(found.convolution);
      found.convolution = uses.is_read_once(input) ? uses.producer(input) : nullptr;
    }
    const Node* const layer = found.convolution;
    if (layer == nullptr || layer->as<Convolve>() == nullptr || found.views.empty() ||
        layer->inputs.size() > conv::kResidual || !is_storage(graph.values[layer->output()].dtype))
      return std::nullopt;
    return found;
  }

  [[nodiscard]] const Convolve& convolve() const { return *convolution->as<Convolve>(); }

  /// Where the elements are after all the views but the last `skipped`.
  [[nodiscard]] std::optional<View> follow(const Graph& graph, std::size_t skipped = 0) const {
    const Dims& shape = graph.values[convolution->output()].shape;
    std::optional view = View::dense(shape, filters_last(convolve(), shape.size()));
    for (const Node* const node : views | std::views::drop(skipped) | std::views::reverse) {
      if (view) view = view->through(*node, graph.values[node->output()].shape);
    }
    return view;
  }
};

// The result's filters, for each of which `sources` has the old one.
Constant with_filters(const Constant& old, const std::vector<std::int64_t>& sources) {
  return Constant::derived(
      old.dtype(), old.shape(), "filters in another order",
      {old, Constant::named_by_contents(Array(ArrayView(sources, {std::ssize(sources)})))},
      [](const std::vector<Constant>& given) {
        Array result(given[0].shape(), given[0].dtype());
        const auto count = static_cast<std::size_t>(given[1].size());
        const std::size_t bytes = byte_count(result.shape(), result.dtype()) / count;
        for (std::size_t filter = 0; filter < count; ++filter) {
          const auto source =
              static_cast<std::size_t>(given[1].word(static_cast<std::int64_t>(filter)));
          std::memcpy(static_cast<std::byte*>(result.data()) + (filter * bytes),
                      static_cast<const std::byte*>(given[0].view().data()) + (source * bytes),
                      bytes);
        }
        return result;
      });
}

// The last view is the Reshape that joins each axis of the image with its phases.
std::optional<Node> shuffled(Graph& graph, const ViewsOfLayer& found) {
  const Convolve& old = found.convolve();
  const Dims before = graph.values[found.convolution->output()].shape;
  const Dims after = graph.values[found.views.front()->output()].shape;
  if (old.is_product || old.groups > 1 || !old.order.empty() || old.shuffle.phases() > 1 ||
      after.size() != 4 || found.views.front()->as<Reshape>() == nullptr)
    return std::nullopt;
  const std::int64_t channels = after[1].hint();
  const std::int64_t down = after[2].hint() / before[2].hint();
  const std::int64_t across = after[3].hint() / before[3].hint();
  const Dims apart{before[0], channels, before[2], down, before[3], across};
  if (down * across < 2 || channels % linalg::Shuffle::kChannelGrain != 0 ||
      before[1] != channels * down * across ||
      after != Dims{before[0], channels, before[2] * down, before[3] * across})
    return std::nullopt;
  std::optional<View> view = found.follow(graph, 1);
  if (view) view = view->reshaped(apart);
  if (!view || view->offset != 0) return std::nullopt;
  const View pixels = View::dense(before, order_of(Layout::nhwc));
  for (const auto& [own, old_axis] : {std::pair(0U, 0U), {2U, 2U}, {4U, 3U}}) {
    if (apart[own].most() > 1 && view->strides[own] != pixels.strides[old_axis])
      return std::nullopt;
  }
  const View filters{0, 0, in_order(apart, {3, 5, 1}), in_order(view->strides, {3, 5, 1})};
  if (!filters.is_dense_in(filters.order())) return std::nullopt;

  Node node = *found.convolution;
  std::get<Convolve>(node.operation).shuffle = {.y = {.block = down}, .x = {.block = across}};
  if (filters.is_dense_in(row_major(3))) return node;
  std::vector<std::int64_t> sources;
  while (std::ssize(sources) < before[1].hint())
    sources.push_back(filters.place_of(std::ssize(sources)));
  for (const plan::Slot slot : {conv::kWeights, conv::kBias}) {
    const std::optional<Constant> values = graph.values[node.inputs[slot]].constant;
    if (!values) return std::nullopt;
    node.inputs[slot] = graph.add(with_filters(*values, sources));
  }
  return node;
}

// A shuffled image loses a fixed number of rows or columns at its edges.
std::optional<Node> cropped(const Graph& graph, const ViewsOfLayer& found) {
  const auto* const index = found.views.front()->as<Index>();
  if (index == nullptr || found.views.size() > 1 || found.convolve().shuffle.phases() == 1 ||
      !found.convolve().order.empty() || index->start.empty() || index->axes.size() != 4)
    return std::nullopt;
  const Dims& before = graph.values[found.convolution->output()].shape;
  const Dims& after = graph.values[found.views.front()->output()].shape;
  Node node = *found.convolution;
  linalg::Shuffle& shuffle = std::get<Convolve>(node.operation).shuffle;
  for (std::size_t axis = 0; axis < 4; ++axis) {
    const Dim& start = index->start[axis];
    const Dim rest = before[axis] - start - after[axis];
    if (index->axes[axis].source != axis || index->axes[axis].step != 1 ||
        !are_constant({start, rest}) || (axis < 2 && after[axis] != before[axis]))
      return std::nullopt;
    if (axis < 2) continue;
    linalg::Shuffle::Side& side = axis == 2 ? shuffle.y : shuffle.x;
    side.before += start.hint();
    side.after += rest.hint();
  }
  return node;
}

// The filters keep an axis of their own, and the pixels their order.
std::optional<Node> renamed(const Graph& graph, const ViewsOfLayer& found) {
  const Dims& before = graph.values[found.convolution->output()].shape;
  const Dim& filters = before[found.convolve().filter_axis(before.size())];
  const std::optional<View> view = found.follow(graph);
  if (!view || product_of(view->shape) != product_of(before)) return std::nullopt;
  for (std::size_t axis = view->shape.size(); axis-- > 0;) {
    Order order = row_major(view->shape.size());
    std::erase(order, axis);
    order.push_back(axis);
    if (view->shape[axis] != filters || !view->is_dense_in(order)) continue;
    Node node = *found.convolution;
    std::get<Convolve>(node.operation).order = std::move(order);
    return node;
  }
  return std::nullopt;
}

}  // namespace

void absorb_views(Graph& graph, Layout layout) {
  const Uses uses(graph);
  std::vector<bool> may_fuse(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const Id input : node.inputs)
      may_fuse[input] =
          may_fuse[input] || node.as<Map>() != nullptr || node.as<Concat>() != nullptr;
  }
  for (Node& node : graph.nodes) {
    const std::optional<ViewsOfLayer> found = ViewsOfLayer::ending_in(graph, uses, node);
    if (!found || (layout != Layout::nhwc && !found->convolve().is_product)) continue;
    std::optional<Node> convolution = shuffled(graph, *found);
    if (!convolution) convolution = cropped(graph, *found);
    if (!convolution && may_fuse[node.output()]) convolution = renamed(graph, *found);
    if (convolution) absorb(graph, node, *std::move(convolution));
  }
}

}  // namespace sporkle::model
