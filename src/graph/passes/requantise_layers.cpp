// Gives each integer layer its epilogue, which takes over the arithmetic that follows the layer.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "graph/passes/absorb.hpp"
#include "graph/passes/conversions.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

using linalg::Requantisation;

constexpr float kLeastOrdinary = 0x1p-14F;
constexpr float kLargestOrdinary = 0x1p12F;

/// An integer layer, and the arithmetic that it has taken over so far. Each `take` returns whether
/// it could take that over too.
///
/// It leaves alone what would take a real result out of float16's precise range, since
/// find_wide_values cannot see into it.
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

  /// The Map reads `result`, which is the layer's so far.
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
    if (!gives_codes() || form_.rounds_first || residual_ || from.zero != levels_.zero ||
        from.scale < kLeastOrdinary || from.scale > kLargestOrdinary)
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
  [[nodiscard]] bool is_linear() const {
    return !form_.rounds_first && !residual_ && !has_limits();
  }
  static bool are_within(const std::vector<double>& numbers, double limit) {
    return std::ranges::all_of(numbers, [&](double number) { return std::abs(number) <= limit; });
  }

  // Only the first factors are the sums' own scales.
  bool take_factors(const std::vector<double>& factors) {
    if (form_.output != DType::float32 || is_scaled_ || !is_linear() ||
        !are_within(factors, kLargestFolded))
      return false;
    for (std::size_t filter = 0; filter < factors.size(); ++filter) {
      scales_[filter] = static_cast<float>(factors[filter]);
      biases_[filter] *= scales_[filter];
    }
    is_scaled_ = true;
    return true;
  }

  // A quantiser's bias is a whole number of the sum's own steps, and so joins the sum exactly.
  bool take_addends(const std::vector<double>& addends) {
    constexpr double kMostSteps = 0x1p21;
    constexpr std::int64_t kMostOffset = 1 << 30;  // No sum beside it then wraps.
    if (!is_linear() || (form_.output != DType::int32 && !are_within(addends, kLargestOrdinary)))
      return false;
    for (std::size_t filter = 0; filter < addends.size(); ++filter) {
      const double steps = addends[filter] / scales_[filter];
      const bool is_whole = std::abs(steps) < kMostSteps &&
                            std::llabs(offsets_[filter]) < kMostOffset &&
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
  bool is_scaled_ = false;
};

class LayerFinisher : Conversions {
 public:
  LayerFinisher(Graph& graph, bool fuses) : Conversions(graph), changed_(graph) {
    if (!fuses) return;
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
    // A sum of the result with itself has one input.
    if (map->as<Map>()->function() == "add" && map->inputs.size() == 2) {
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

void requantise_layers(Graph& graph, bool fuses) {
  std::vector<Node*> layers;
  for (Node& node : graph.nodes) {
    if (node.as<ConvolveCodes>() != nullptr) layers.push_back(&node);
  }
  LayerFinisher finisher(graph, fuses);
  for (Node* const layer : layers) finisher.finish(*layer);
  graph.sweep();
}

}  // namespace sporkle::model
