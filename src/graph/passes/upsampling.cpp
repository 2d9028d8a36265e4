// Upsampling that only repeats each pixel needs no table, and before a convolution no pass at all.
#include <algorithm>
#include <array>

#include "core/math.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

/// An image whose pixels are each repeated so often, down and across.
struct Repetition {
  Id source;
  std::array<std::int64_t, 2> factors{1, 1};

  /// Goes back over one more Resample, if that is what made the source.
  bool extend(const Graph& graph, const Node* node) {
    const Resample* const how = node != nullptr ? node->as<Resample>() : nullptr;
    if (how == nullptr || how->repeats < 2 || how->axis < 2 ||
        graph.values[source].shape.size() != 4)
      return false;
    source = node->inputs[0];
    factors.at(how->axis - 2) *= how->repeats;
    return true;
  }
};

/// A window over repeated pixels meets each of them with several taps, whose weights can be added
/// beforehand. How they group depends on where it starts: its phase. This is one axis of the
/// convolution of the pixels themselves, which has filters for each phase.
struct SubPixelAxis {
  Window window;
  linalg::Shuffle::Side side;

  /// Empty unless all phases have equally many taps, for a zero weight would spread a NaN.
  static std::optional<SubPixelAxis> of(const Window& old, std::int64_t factor, const Dim& input) {
    if (factor == 1) return SubPixelAxis{old, {}};
    if (old.stride > 1 || old.dilation > 1 || old.kernel == 1 || (old.kernel - 1) % factor != 0 ||
        !are_constant({old.pad_before, old.pad_after}))
      return std::nullopt;
    const std::int64_t before = ceil_div(old.pad_before.hint(), factor);
    const std::int64_t after = ceil_div(old.pad_after.hint(), factor);
    const std::int64_t taps = ((old.kernel - 1) / factor) + 1;
    return SubPixelAxis{{.input = input,
                         .output = input + (before + after - taps + 1),
                         .kernel = taps,
                         .pad_before = before,
                         .pad_after = after},
                        {.block = factor,
                         .before = (before * factor) - old.pad_before.hint(),
                         .after = (after * factor) - old.pad_after.hint()}};
  }
};

// Each phase's filters in turn. A bias is taken for weights with one tap.
Constant by_phase(const Constant& old, const Shape& shape, const linalg::Shuffle& shuffle) {
  const auto compute = [shape, y = shuffle.y.block,
                        x = shuffle.x.block](const std::vector<Constant>& sources) {
    const Array given(sources[0].view(), DType::float32);
    const auto extent = [](const Shape& of, std::size_t axis) {
      return of.size() == 4 ? of[axis] : 1;
    };
    const std::int64_t rows = extent(given.shape(), 2);
    const std::int64_t columns = extent(given.shape(), 3);
    const std::int64_t new_columns = extent(shape, 3);
    Array result(shape, DType::float32);
    std::ranges::fill(result.values<float>(), 0.0F);
    float* sums = result.values<float>().data();
    for (std::int64_t phase = 0; phase < y * x; ++phase) {
      std::vector<std::int64_t> places;
      places.reserve(static_cast<std::size_t>(rows * columns));
      for (std::int64_t tap = 0; tap < rows * columns; ++tap)
        places.push_back(((((phase / x) + (tap / columns)) / y) * new_columns) +
                         (((phase % x) + (tap % columns)) / x));
      const std::span<const float> all = given.values<float>();
      for (auto weight = all.begin(); weight != all.end(); sums += extent(shape, 2) * new_columns) {
        for (const std::int64_t place : places) sums[place] += *weight++;
      }
    }
    return result;
  };
  return Constant::derived(DType::float32, shape,
                           fmt::format("in {}x{} phases", shuffle.y.block, shuffle.x.block), {old},
                           compute);
}

void convolve_before_repeating(Graph& graph, const Repetition& repetition, Node& node) {
  auto& convolve = std::get<Convolve>(node.operation);
  const Dims& source = graph.values[repetition.source].shape;
  const auto y = SubPixelAxis::of(convolve.y, repetition.factors[0], source[2]);
  const auto x = SubPixelAxis::of(convolve.x, repetition.factors[1], source[3]);
  const std::optional<Constant> weights = graph.values[node.inputs[conv::kWeights]].constant;
  const std::optional<Constant> bias = graph.values[node.inputs[conv::kBias]].constant;
  if (!y || !x || !weights || !bias || bias->size() % linalg::Shuffle::kChannelGrain != 0) return;
  const linalg::Shuffle shuffle{y->side, x->side};
  const Shape shape{shuffle.phases() * bias->size(), weights->shape()[1], y->window.kernel,
                    x->window.kernel};
  // A kernel counts the sums that are cropped too.
  const Dim sums = product_of({source[0], shape[0], y->window.output, x->window.output});
  if (byte_count(shape, DType::float32) > kMostFusedWeightBytes ||
      !guard_within(sums, 1, INT32_MAX))
    return;
  convolve.y = y->window;
  convolve.x = x->window;
  convolve.shuffle = shuffle;
  node.inputs = {repetition.source, graph.add(by_phase(*weights, shape, shuffle)),
                 graph.add(by_phase(*bias, {shape[0]}, shuffle))};
}

}  // namespace

void fuse_upsampling(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    const auto* const convolve = node.as<Convolve>();
    if (convolve == nullptr || convolve->is_product || convolve->is_exact || convolve->groups > 1 ||
        !is_storage(graph.values[node.output()].dtype))
      continue;
    Repetition repetition{node.inputs[conv::kInput]};
    while (repetition.extend(graph, uses.producer(repetition.source))) {
    }
    if (repetition.source != node.inputs[conv::kInput])
      convolve_before_repeating(graph, repetition, node);
  }
}

void broadcast_upsampling(Graph& graph) {
  const Uses uses(graph);
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    Repetition repetition{node.output()};
    if (!repetition.extend(graph, &node)) {
      nodes.push_back(node);
      continue;
    }
    while (repetition.extend(graph, uses.producer(repetition.source))) {
    }
    const auto [source, factors] = repetition;
    const Dims shape = graph.values[source].shape;
    const Id apart =
        graph.add(Value{{shape[0], shape[1], shape[2], factors[0], shape[3], factors[1]},
                        graph.values[source].dtype});
    nodes.push_back(
        {node.name, Index{{{0, 1}, {1, 1}, {2, 1}, {0, 0}, {3, 1}, {0, 0}}}, {source}, {apart}});
    nodes.push_back({node.name, Reshape{}, {apart}, node.outputs});
  }
  graph.nodes = std::move(nodes);
}

}  // namespace sporkle::model
