// Moves 8-bit codes as they are, in whole words.
#include <map>

#include "graph/passes/conversions.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

constexpr std::int64_t kPooledRun =
    4 * linalg::Requantisation::kGrain;  // Of pool_codes.f90, in channels.

Id pool_codes(Builder& b, Id codes, const Pool& pool) {
  const Dims shape = b.shape(codes);
  const bool is_signed = b.dtype(codes) == DType::int8;
  Launch how{.kernel = "pool_codes",
             .scalars = {shape[1] / kPooledRun, shape[0],
                         Dim(is_signed ? 0 : static_cast<std::int32_t>(0x80808080U))},
             .trips = pool.y.kernel * pool.x.kernel};
  for (const Window& window : {pool.x, pool.y}) {
    how.scalars.insert(how.scalars.end(),
                       {window.input, window.output, Dim(window.kernel), Dim(window.stride),
                        Dim(window.dilation), window.pad_before});
  }
  const Value result{{shape[0], pool.y.output, pool.x.output, shape[1]}, b.dtype(codes)};
  return b.transpose(b.launch(how, {b.transpose(codes, {0, 2, 3, 1})}, {result}).front(),
                     {0, 3, 1, 2});
}

}  // namespace

void move_codes(Graph& graph) {
  std::map<Id, std::pair<Node, Id>> moves;  // By the result, with the codes that it is made of.
  const Conversions conversions(graph);
  for (const Node& node : graph.nodes) {
    const std::optional<Conversion> after = conversions.back_to_codes(node.output());
    const Node* const move = after ? conversions.producer(after->source) : nullptr;
    if (!after || move == nullptr) continue;
    const Pool* const pool = move->as<Pool>();
    const bool pools = pool != nullptr && pool->kind == Pool::Kind::largest &&
                       exact_quotient(graph.values[move->output()].shape[1], kPooledRun);
    const bool moves_them = pools || move->is_view();
    const auto before = conversions.from_codes(moves_them ? move->inputs[0] : after->source);
    if (before && before->is_undone_by(*after))
      moves.try_emplace(node.output(), moves_them ? *move : Node{{}, Reshape(), {}, {}},
                        before->source);
  }
  for (Node& node : graph.nodes) {
    const auto found = moves.find(node.output());
    if (found == moves.end() || found->second.first.as<Pool>() != nullptr) continue;
    node.operation = found->second.first.operation;
    node.inputs = {found->second.second};
    moves.erase(found);
  }
  replace_nodes(graph, [&](Builder& b, const Node& node) -> std::optional<Id> {
    const auto found = moves.find(node.output());
    if (found == moves.end()) return std::nullopt;
    return pool_codes(b, found->second.second, *found->second.first.as<Pool>());
  });
}

// Single bytes are slow to move, so one kernel makes the words from the reals, if it can see them.
void pad_channels(Graph& graph) {
  std::map<Id, Conversion> narrow;  // By the layer's result.
  const Conversions conversions(graph);
  for (const Node& node : graph.nodes) {
    const auto* const layer = node.as<ConvolveCodes>();
    if (layer == nullptr) continue;
    const Id codes = node.inputs[conv::kInput];
    const Value& input = graph.values[codes];
    if (input.shape[layer->geometry.filter_axis(input.shape.size())] !=
        graph.values[node.inputs[conv::kWeights]].shape.back())
      narrow.emplace(node.output(),
                     conversions.to_codes(codes).value_or(Conversion{codes, input.dtype}));
  }
  replace_nodes(graph, [&](Builder& b, const Node& node) -> std::optional<Id> {
    const auto found = narrow.find(node.output());
    if (found == narrow.end()) return std::nullopt;
    const auto& [source, codes, scale, zero] = found->second;
    const ConvolveCodes& layer = *node.as<ConvolveCodes>();
    const Dims shape = b.shape(source);
    const auto channels =
        shape.begin() + static_cast<std::ptrdiff_t>(layer.geometry.filter_axis(shape.size()));
    Dims packed = in_order(shape, filters_last(layer.geometry, shape.size()));
    packed.back() = b.shape(node.inputs[conv::kWeights]).back();
    const Launch how{
        .kernel = "pack_codes",
        .scalars = {product_of({channels + 1, shape.end()}), *channels,
                    product_of({shape.begin(), channels}), scale, zero, least_code(codes)}};
    Id words = b.launch(how, {b.cast(source, DType::float32)}, {{packed, codes}}).front();
    if (!layer.geometry.is_product) words = b.transpose(words, {0, 3, 1, 2});
    return b.convolve(words, node.inputs[conv::kWeights], layer);
  });
}

}  // namespace sporkle::model
