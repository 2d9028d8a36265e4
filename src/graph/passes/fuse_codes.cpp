// Keeps a quantised model's tensors as codes: an integer layer takes over the arithmetic that
// follows it, and what only moves or picks elements works on the codes themselves.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "graph/passes/absorb.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/patterns.hpp"

namespace sporkle::model {
namespace {

using linalg::Requantisation;

float least_code(DType codes) {
  return codes == DType::int8 ? -128 : 0;
}

/// One side of a conversion, with a constant scale and zero point.
struct Conversion {
  Id source;
  DType codes;
  float scale = 1;
  float zero = 0;

  [[nodiscard]] bool is_undone_by(const Conversion& other) const {
    return codes == other.codes && scale == other.scale && zero == other.zero;
  }
};

class Conversions : protected Patterns {
 public:
  using Patterns::Patterns;

  /// How that value is made of codes, if it is.
  [[nodiscard]] std::optional<Conversion> from_codes(Id reals) const {
    if (graph_.values[reals].dtype != DType::float32) return std::nullopt;
    if (const Node* const cast = call_of("cast", reals))
      return with_codes({cast->inputs[0], graph_.values[cast->inputs[0]].dtype});
    const Node* const node = call_of("from_code", reals);
    return node != nullptr ? stated_in(*node, graph_.values[node->argument(0)].dtype)
                           : std::nullopt;
  }

  /// How those codes are made of reals, if they are rounded ones.
  [[nodiscard]] std::optional<Conversion> to_codes(Id codes) const {
    const Node* const cast = call_of("cast", codes);
    const Node* const node = cast != nullptr ? call_of("to_code", cast->inputs[0]) : nullptr;
    return node != nullptr ? stated_in(*node, graph_.values[codes].dtype) : std::nullopt;
  }

  /// The same, or by a plain cast, which does as well where the reals are codes already.
  [[nodiscard]] std::optional<Conversion> back_to_codes(Id codes) const {
    const Node* const cast = call_of("cast", codes);
    if (cast == nullptr || call_of("to_code", cast->inputs[0]) != nullptr) return to_codes(codes);
    return with_codes({cast->inputs[0], graph_.values[codes].dtype});
  }

  [[nodiscard]] const Node* producer(Id id) const { return uses_.producer(id); }

 private:
  static std::optional<Conversion> with_codes(const Conversion& conversion) {
    return is_code(conversion.codes) ? std::optional(conversion) : std::nullopt;
  }

  [[nodiscard]] std::optional<Conversion> stated_in(const Node& node, DType codes) const {
    const std::optional<float> scale = graph_.scalar(node.argument(1));
    const std::optional<float> zero = graph_.scalar(node.argument(2));
    if (!scale || !zero || !std::isnormal(*scale) || *scale < 0) return std::nullopt;
    return with_codes({node.argument(0), codes, *scale, *zero});
  }
};

constexpr std::int64_t kPooledRun = 4 * Requantisation::kGrain;  // Of pool_codes.f90, in channels.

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

// A view or a max pool between a conversion and its inverse needs neither.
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

// Lengthens a layer's channels to whole words. Single bytes are slow to move, so one kernel makes
// the words from the reals, if it can see them.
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

/// An integer layer, and the arithmetic that it has taken over so far.
class Requantiser {
 public:
  Requantiser(Graph& graph, const Node& layer)
      : graph_(graph),
        layer_(layer),
        form_(std::get<ConvolveCodes>(layer_.operation).form),
        shape_(graph.values[layer.output()].shape),
        axis_(layer.as<ConvolveCodes>()->geometry.filter_axis(shape_.size())),
        offsets_(static_cast<std::size_t>(shape_[axis_].hint())),
        scales_(offsets_.size(), 1),
        biases_(offsets_.size()) {}

  [[nodiscard]] bool gives_codes() const { return form_.gives_codes(); }

  /// Each of these returns whether it could take that over. This is for a Map that reads `result`.
  bool take(const Node& map, Id result) {
    const std::string_view function = map.as<Map>()->function();
    const Value& output = graph_.values[map.output()];
    if (form_.output == DType::int32 && function == "cast" && output.dtype == DType::float32) {
      form_.output = DType::float32;
      return true;
    }
    if (output.dtype != form_.output || output.shape != shape_ || gives_codes()) return false;
    if (function == "add" || function == "multiply") {
      const Id other = map.argument(map.argument(0) == result ? 1 : 0);
      const auto numbers = along_axis(graph_, other, shape_, axis_);
      return numbers && (function == "add" ? take_addends(*numbers) : take_factors(*numbers));
    }
    if (form_.output != DType::float32) return false;
    if (function == "relu") return take_limits(0, std::numeric_limits<float>::infinity());
    return function == "clip" && take_limits(graph_.scalar(map.argument(1)).value_or(NAN),
                                             graph_.scalar(map.argument(2)).value_or(NAN));
  }

  bool take_rounding(const Conversion& to) {
    if (form_.output != DType::float32) return false;
    if (form_.rounds_first) {
      levels_.step /= to.scale;
    } else {
      for (float& scale : scales_) scale /= to.scale;
      for (float& bias : biases_) bias /= to.scale;
    }
    levels_.residual_step /= to.scale;
    const float least = least_code(to.codes) - to.zero;
    for (float* const limit : {&levels_.least, &levels_.most})
      *limit = std::clamp(*limit / to.scale, least, least + 255);
    levels_.zero = to.zero;
    form_.output = to.codes;
    return true;
  }

  bool take_reals(const Conversion& from) {
    if (!gives_codes() || form_.rounds_first || residual_ || from.zero != levels_.zero)
      return false;
    levels_ = {.first_least = levels_.least, .first_most = levels_.most, .step = from.scale};
    form_.rounds_first = true;
    form_.output = DType::float32;
    return true;
  }

  bool take_residual(const Conversion& from) {
    if (form_.output != DType::float32 || residual_ || has_limits() ||
        graph_.values[from.source].shape != shape_)
      return false;
    residual_ = from.source;
    form_.residual = from.codes;
    levels_.residual_step = from.scale;
    levels_.residual_zero = from.zero;
    return true;
  }

  /// The layer with all its inputs, as the maker of `result`.
  Node finished(Id result) && {
    std::vector<std::int32_t> factors = offsets_;
    for (const auto* const row : {&scales_, &biases_}) {
      for (const float real : *row) factors.push_back(std::bit_cast<std::int32_t>(real));
    }
    const auto levels = std::bit_cast<Requantisation::Levels::List>(levels_);
    layer_.inputs.push_back(graph_.add(Constant::named_by_contents(
        Array(ArrayView(factors, {Requantisation::kRows, std::ssize(offsets_)})))));
    if (residual_) layer_.inputs.push_back(*residual_);
    layer_.inputs.push_back(graph_.add(Constant::of(std::vector(levels.begin(), levels.end()))));
    layer_.outputs = {result};
    return std::move(layer_);
  }

 private:
  [[nodiscard]] bool has_limits() const {
    return std::isfinite(levels_.least) || std::isfinite(levels_.most);
  }
  [[nodiscard]] bool stays_linear(const std::vector<double>& numbers) const {
    return !form_.rounds_first && !residual_ && !has_limits() &&
           std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
  }

  bool take_factors(const std::vector<double>& factors) {
    if (form_.output != DType::float32 || !stays_linear(factors)) return false;
    for (std::size_t filter = 0; filter < factors.size(); ++filter) {
      scales_[filter] *= static_cast<float>(factors[filter]);
      biases_[filter] *= static_cast<float>(factors[filter]);
    }
    return true;
  }

  // A quantiser's bias is a whole number of the sum's own steps, and so joins the sum exactly.
  bool take_addends(const std::vector<double>& addends) {
    constexpr double kMostSteps = 0x1p21;
    if (!stays_linear(addends)) return false;
    for (std::size_t filter = 0; filter < addends.size(); ++filter) {
      const double steps = addends[filter] / scales_[filter];
      const bool is_whole = std::abs(steps) < kMostSteps &&
                            std::abs(steps - std::nearbyint(steps)) <= 0x1p-22 * std::abs(steps);
      if (form_.output == DType::int32 || is_whole) {
        offsets_[filter] = static_cast<std::int32_t>(offsets_[filter] + std::llround(steps));
      } else {
        biases_[filter] += static_cast<float>(addends[filter]);
      }
    }
    return true;
  }

  bool take_limits(float least, float most) {
    if (!(least <= most)) return false;
    for (float* const limit : {&levels_.least, &levels_.most})
      *limit = std::clamp(*limit, least, most);
    return true;
  }

  Graph& graph_;
  Node layer_;
  Requantisation& form_;  // The layer's.
  Dims shape_;
  std::size_t axis_;
  std::vector<std::int32_t> offsets_;
  std::vector<float> scales_;
  std::vector<float> biases_;
  Requantisation::Levels levels_;
  std::optional<Id> residual_;
};

class LayerFinisher : Conversions {
 public:
  explicit LayerFinisher(Graph& graph) : Conversions(graph), changed_(graph) {
    for (Node& node : graph.nodes) {
      for (const Id input : node.inputs) {
        if (uses_.is_read_once(input) && node.as<Map>() != nullptr) sole_maps_[input] = &node;
      }
    }
  }

  /// The layer takes the place of the last node that it takes over, where all that it reads is
  /// ready.
  void finish(Node& layer) {
    Requantiser requantiser(changed_, layer);
    Node* last = &layer;
    while (Node* const next = take_next(requantiser, last->output())) last = next;
    *last = std::move(requantiser).finished(last->output());
  }

 private:
  [[nodiscard]] Node* sole_map_of(Id id) const {
    const auto found = sole_maps_.find(id);
    return found != sole_maps_.end() && found->second->as<Map>() != nullptr ? found->second
                                                                            : nullptr;
  }

  Node* take_next(Requantiser& requantiser, Id result) {
    Node* const map = sole_map_of(result);
    if (map == nullptr) return nullptr;
    if (requantiser.gives_codes()) {
      const std::optional<Conversion> from = from_codes(map->output());
      return from && requantiser.take_reals(*from) ? map : nullptr;
    }
    if (Node* const cast = sole_map_of(map->output())) {
      if (const std::optional<Conversion> to = to_codes(cast->output()); to && to->source == result)
        return requantiser.take_rounding(*to) ? cast : nullptr;
    }
    if (map->as<Map>()->function() == "add") {
      const auto from = from_codes(map->argument(map->argument(0) == result ? 1 : 0));
      if (from && requantiser.take_residual(*from)) {
        sole_maps_.erase(from->source);  // Those codes are now read by this layer too.
        return map;
      }
    }
    return requantiser.take(*map, result) ? map : nullptr;
  }

  Graph& changed_;
  std::map<Id, Node*> sole_maps_;  // By the value that nothing else reads.
};

}  // namespace

void fuse_codes(Graph& graph) {
  if (std::ranges::none_of(graph.values, is_code, &Value::dtype)) return;
  graph.sweep();
  move_codes(graph);
  pad_channels(graph);
  std::vector<Node*> layers;
  for (Node& node : graph.nodes) {
    if (node.as<ConvolveCodes>() != nullptr) layers.push_back(&node);
  }
  LayerFinisher finisher(graph);
  for (Node* const layer : layers) finisher.finish(*layer);
  graph.sweep();
}

}  // namespace sporkle::model
