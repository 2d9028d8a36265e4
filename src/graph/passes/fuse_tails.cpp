// A chain that alone reads a convolution's result becomes that convolution's tail.
#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "core/text.hpp"
#include "graph/passes/absorb.hpp"
#include "graph/passes/passes.hpp"
#include "ops/builtin/chain_function.hpp"

namespace sporkle::model {
namespace {

using builtin::ChainFunction;

// A kernel is checked on random numbers, so its tail must be continuous and defined for all. Its
// code is repeated for each of a thread's sums, so it must be short too: Mish's takes twice as long
// there as in a pass of its own.
bool suits_tail(const Graph& graph, const Node& map) {
  constexpr std::size_t kMostLinks = 12;
  static const std::vector<std::string> kContinuous = split(
      "cast add subtract multiply negate abs maximum minimum relu clip leaky elu sigmoid silu "
      "hard_sigmoid hardswish tanh gelu_by_tanh",
      ' ');
  const builtin::Chain& chain = map.as<Map>()->chain;
  const auto suits = [&](const builtin::Chain::Link& link) {
    const auto& [is_link, last] = link.terms.back();
    const float number = is_link ? 0 : graph.scalar(map.inputs[last]).value_or(0);
    if (link.function == "divide") return number != 0;
    if (link.function == "power") return number == 2 || number == 3;
    return std::ranges::count(kContinuous, link.function) > 0;
  };
  return !chain.links.empty() && chain.links.size() <= kMostLinks &&
         ChainFunction::is_real(chain) && ChainFunction::count_costly(chain) <= 1 &&
         std::ranges::all_of(chain.links, suits);
}

// Problems compare their tails by address. So equal tails are one for as long as any layer has
// them, and a model's other graphs find the same kernels and packed weights.
std::shared_ptr<const ChainFunction> interned(std::shared_ptr<const ChainFunction> function,
                                              DType stored) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, DType>, std::weak_ptr<const ChainFunction>> alive;
  const std::scoped_lock lock(mutex);
  std::erase_if(alive, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const ChainFunction>& known = alive[{function->fortran(), stored}];
  if (std::shared_ptr<const ChainFunction> equal = known.lock()) return equal;
  known = function;
  return function;
}

class TailFuser {
 public:
  explicit TailFuser(Graph& graph) : graph_(graph), uses_(graph) {}

  // The latest convolution takes it, so that none has to wait for another.
  void fuse(Node& map) {
    std::vector<const Node*> layers;
    for (const Id input : map.inputs) {
      const Node* const layer = uses_.sole_producer<Convolve>(input);
      if (layer != nullptr && !layer->as<Convolve>()->tail.function && is_like_result(input, map))
        layers.push_back(layer);
    }
    if (layers.empty() || !suits_tail(graph_, map)) return;
    if (std::optional<Node> fused = with_tail(*std::ranges::max(layers), map))
      absorb(graph_, map, *std::move(fused));
  }

 private:
  // A result that is wider than the convolution's would lose its precision.
  [[nodiscard]] bool is_like_result(Id id, const Node& map) const {
    const Value& result = graph_.values[map.output()];
    return is_storage(result.dtype) && graph_.values[id].dtype == result.dtype &&
           graph_.values[id].shape == result.shape;
  }

  std::optional<Node> with_tail(Node layer, const Node& map) {
    conv::Tail& tail = std::get<Convolve>(layer.operation).tail;
    std::vector<ChainFunction::Input> inputs;
    std::vector<float> vectors;
    for (const Id id : map.inputs) {
      if (!is_storage(graph_.values[id].dtype)) return std::nullopt;
      const std::optional<float> number = graph_.scalar(id);
      if (id == layer.output()) {
        inputs.emplace_back(std::size_t{0});
      } else if (number) {
        if (!ChainFunction::can_spell(*number)) return std::nullopt;
        inputs.emplace_back(*number);
      } else if (const auto values = per_filter(graph_, layer, id)) {
        inputs.emplace_back(static_cast<std::size_t>(2 + tail.vectors++));
        vectors.insert(vectors.end(), values->begin(), values->end());
      } else if (is_like_result(id, map) && !std::exchange(tail.has_operand, true)) {
        inputs.emplace_back(std::size_t{1});
        layer.inputs.push_back(id);
      } else {
        return std::nullopt;
      }
    }
    if (tail.vectors > 0) {
      const std::optional<Constant> bias = graph_.values[layer.inputs[conv::kBias]].constant;
      if (!bias || tail.vectors > conv::Tail::kMostVectors) return std::nullopt;
      const Array first(bias->loaded().view(), DType::float32);
      vectors.insert(vectors.begin(), first.values<float>().begin(), first.values<float>().end());
      layer.inputs[conv::kBias] =
          graph_.add(Constant::named_by_contents(Array(ArrayView(vectors, {std::ssize(vectors)}))));
    }
    const DType stored = graph_.values[map.output()].dtype;
    tail.function =
        interned(std::make_shared<const ChainFunction>(map.as<Map>()->chain, std::move(inputs),
                                                       conv::Tail::kArity, stored),
                 stored);
    return layer;
  }

  Graph& graph_;
  Uses uses_;
};

}  // namespace

void fuse_tails(Graph& graph) {
  TailFuser fuser(graph);
  for (Node& node : graph.nodes) {
    if (node.as<Map>() != nullptr) fuser.fuse(node);
  }
}

}  // namespace sporkle::model
