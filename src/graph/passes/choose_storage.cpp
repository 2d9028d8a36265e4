#include <algorithm>
#include <ranges>

#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

/// What reads a value, directly or after it is moved.
struct Readers {
  bool convolve = false;      ///< A convolution that may be float16.
  bool compute = false;       ///< Other arithmetic, which is float32.
  bool leave = false;         ///< A float16 output.
  bool exponentiate = false;  ///< An exponential, also after other elementwise functions.
  bool turn = false;          ///< A sine, a cosine or a tangent, in the same way.
  bool attend = false;        ///< Attention that may be float16, as its keys or values.
  bool leave_wide = false;    ///< A float32 output.
};

// A composite node ends in such functions.
bool is_elementwise(const Node& node) {
  return node.is_composite() || (node.as<Map>() != nullptr && !node.as<Map>()->chain.links.empty());
}

bool stays_float32(const Node& node) {
  return node.as<Launch>() != nullptr || node.as<Statistics>() != nullptr ||
         node.as<ConvolveCodes>() != nullptr;
}

// A pool with a stride shrinks an image; one with none gives each element a local mean.
bool is_statistic(const Node& node) {
  const Pool* const pool = node.as<Pool>();
  return node.as<Reduce>() != nullptr || (pool != nullptr && pool->kind != Pool::Kind::largest &&
                                          pool->y.stride == 1 && pool->x.stride == 1);
}

// What the node adds to its inputs' readers, given its result's.
Readers as_reader(const Node& node, const Readers& later, bool is_wide) {
  if (node.is_layer()) return {.convolve = !is_wide, .compute = is_wide};
  if (const auto* const reduce = node.as<Reduce>())
    return {.compute = true, .exponentiate = reduce->term == Reduce::Term::exponential};
  if (stays_float32(node)) return {.compute = true};
  if (node.is_composite())
    return {.compute = true, .exponentiate = later.exponentiate || node.as<Softmax>() != nullptr};
  if (is_elementwise(node)) {
    const auto applies = [&](std::string_view function) {
      return std::ranges::count(node.as<Map>()->chain.links, function,
                                &builtin::Chain::Link::function) > 0;
    };
    return {.compute = true,
            .exponentiate = later.exponentiate || applies("exp"),
            .turn = later.turn || applies("sin") || applies("cos") || applies("tan")};
  }
  const auto* const resample = node.as<Resample>();
  Readers readers = later;
  readers.compute |= node.as<Pool>() != nullptr || (resample != nullptr && !resample->only_gathers);
  return readers;
}

Readers as_attention(plan::Slot slot, bool is_wide) {
  if (slot >= attention::kMasks) return {.compute = true, .exponentiate = true};
  if (is_wide) return {.compute = true};
  return {.convolve = slot == attention::kQueries, .attend = slot != attention::kQueries};
}

// So short a sum is of positions times frequencies. Its angles may be of many turns.
bool has_short_sums(const Graph& graph, const Node& layer) {
  constexpr std::int64_t kMostCoordinates = 16;
  const Dims& weights = graph.values[layer.inputs[conv::kWeights]].shape;
  const Dim terms = layer.as<Convolve>() != nullptr
                        ? product_of({weights.begin() + 1, weights.end()})
                        : weights.end()[-2];
  return !guard_less(kMostCoordinates, terms);
}

// Also widens a convolution whose residual may be a softmax's mask, of any size, and a layer that
// gives angles.
std::vector<Readers> find_readers(const Graph& graph, std::vector<bool>& is_wide) {
  std::vector<Readers> readers(graph.values.size());
  for (const Graph::Port& output : graph.outputs) {
    readers[output.value].leave |= output.dtype == DType::float16;
    readers[output.value].leave_wide |= output.dtype == DType::float32;
  }
  for (const Node& node : graph.nodes | std::views::reverse) {
    const Readers& later = readers[node.output()];
    if (node.as<Convolve>() != nullptr && node.inputs.size() > conv::kResidual &&
        later.exponentiate)
      is_wide[node.output()] = true;
    if (later.turn && node.is_layer() && has_short_sums(graph, node)) is_wide[node.output()] = true;
    const bool attends = node.as<Attention>() != nullptr;
    for (std::size_t slot = 0; const Id input : node.inputs) {
      const Readers own = attends ? as_attention(slot++, is_wide[node.output()])
                                  : as_reader(node, later, is_wide[node.output()]);
      readers[input].attend |= own.attend;
      readers[input].leave_wide |= own.leave_wide;
      readers[input].convolve |= own.convolve;
      readers[input].compute |= own.compute;
      readers[input].leave |= own.leave;
      readers[input].exponentiate |= own.exponentiate;
      readers[input].turn |= own.turn;
    }
  }
  return readers;
}

bool may_be_narrow(const Graph& graph, const Node& node, const Readers& readers, bool is_wide) {
  if (node.is_layer() || node.as<Attention>() != nullptr) return !is_wide;
  if (readers.leave && !readers.compute) return true;
  if (is_wide) return false;
  if (is_statistic(node)) return readers.convolve && !readers.compute;
  const auto is_narrow = [&](Id id) { return graph.values[id].dtype == DType::float16; };
  const std::size_t moved = node.as<Concat>() != nullptr ? node.inputs.size() : 1;
  // A decoder's float32 cache is read as it is, and not narrowed and widened again at each step.
  return readers.convolve || (readers.attend && !readers.leave_wide) ||
         (!is_elementwise(node) &&
          std::ranges::all_of(node.inputs | std::views::take(moved), is_narrow));
}

}  // namespace

void choose_storage(Graph& graph, std::optional<DType> dtype) {
  if (!dtype && std::ranges::count(graph.values, DType::float16, &Value::dtype) == 0) return;
  std::vector<bool> is_wide = find_wide_values(graph);
  const std::vector<Readers> readers = find_readers(graph, is_wide);
  for (const Node& node : graph.nodes) {
    const Id id = node.output();
    DType& stored = graph.values[id].dtype;
    if (!is_storage(stored) || stays_float32(node)) continue;
    if (node.is_view() || node.as<Gather>() != nullptr) {
      stored = graph.values[node.inputs[0]].dtype;
    } else if (node.as<Map>() == nullptr || !node.as<Map>()->must_round) {
      stored = may_be_narrow(graph, node, readers[id], is_wide[id]) ? dtype.value_or(stored)
                                                                    : DType::float32;
    }
  }
}

}  // namespace sporkle::model
