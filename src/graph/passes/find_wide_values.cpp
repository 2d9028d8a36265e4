// Follows a rough size of each value through the graph, to find masks, scales and squares.
#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

/// What a size that varies, and anything that is made of such sizes, is taken to be.
constexpr double kFreeSize = 0x1p24;

/// Equal shares of more terms than this are subnormal in float16.
constexpr std::int64_t kMostShares = 1 << 14;

/// A value is about size * x^degree, where x is an ordinary activation.
struct Magnitude {
  double size = 1;
  double degree = 1;
  std::optional<double> least{};  ///< Of a constant: the smallest of its sizes, but for zero.
  bool is_long_sum = false;       ///< Of over kMostShares terms.

  /// A smaller size is subnormal, and beside a larger one an activation loses its whole fraction.
  [[nodiscard]] bool is_wide() const {
    const bool is_ordinary = size >= 0x1p-14 && size <= 0x1p12;
    return degree > 1 || (size != 0 && !is_ordinary);
  }
};

Magnitude sum_of(const Magnitude& a, const Magnitude& b) {
  return {.size = std::max(a.size, b.size),
          .degree = std::max(a.degree, b.degree),
          .is_long_sum = a.is_long_sum || b.is_long_sum};
}

// A gate is no square: its two factors are seldom large together.
Magnitude times(const Magnitude& a, const Magnitude& b) {
  return {a.size * b.size, std::max(a.degree, b.degree)};
}

Magnitude power_of(const Magnitude& a, double exponent) {
  return {std::pow(a.size, exponent), a.degree * exponent};
}

// A computed divisor normalises, and so makes nothing smaller than an ordinary activation. But a
// term's share of a long sum, as in a softmax, may be tiny.
Magnitude quotient_of(const Magnitude& a, const Magnitude& b) {
  if (b.least) return {a.size / *b.least, a.degree};
  if (b.is_long_sum && !a.is_long_sum) return {0.5 / kMostShares, 1};
  return {std::max(a.size / b.size, std::min(a.size, 1.0)),
          std::max(a.degree - b.degree, std::min(a.degree, 1.0))};
}

// Every dtype holds the infinities and NaN, so they do not count.
Magnitude magnitude_of(const Constant& constant) {
  const Constant values = constant.loaded();
  double largest = 0;
  double least = HUGE_VAL;
  visit_dtype(values.dtype(), [&]<class T>(T) {
    for (const T element : std::span(static_cast<const T*>(values.view().data()),
                                     static_cast<std::size_t>(values.size()))) {
      const double size = std::abs(static_cast<double>(element));
      if (size == 0 || !std::isfinite(size)) continue;
      largest = std::max(largest, size);
      least = std::min(least, size);
    }
  });
  return {largest, 0, least};
}

class RangeFinder {
 public:
  explicit RangeFinder(const Graph& graph) : graph_(graph), found_(graph.values.size()) {}

  std::vector<bool> run() {
    std::vector<bool> is_wide(graph_.values.size());
    for (const Node& node : graph_.nodes) {
      const Magnitude result =
          std::visit([&](const auto& operation) { return after(operation, node); }, node.operation);
      for (const Id output : node.outputs) {
        found_[output] = result;
        is_wide[output] = result.is_wide() || node.is_exact_layer() ||
                          (node.is_layer() && reads_wide_factor(node));
      }
    }
    return is_wide;
  }

 private:
  Magnitude of(Id id) {
    const std::optional<Constant>& values = graph_.values[id].constant;
    std::optional<Magnitude>& found = found_[id];
    if (graph_.values[id].formula.make) return {kFreeSize, 0};
    if (!found) found = values ? magnitude_of(*values) : Magnitude();
    return *found;
  }

  // Those that come as float16 lose nothing, and need not be read.
  Magnitude weights_of(const Node& node) {
    const Id id = node.inputs[conv::kWeights];
    const Value& weights = graph_.values[id];
    return weights.constant && weights.dtype == DType::float16 ? Magnitude{1, 0} : of(id);
  }

  bool reads_wide_factor(const Node& node) {
    return of(node.inputs[conv::kInput]).is_wide() || weights_of(node).is_wide();
  }

  Magnitude after(const Convolve& /*convolve*/, const Node& node) { return after_layer(node); }
  Magnitude after(const Multiply& /*multiply*/, const Node& node) { return after_layer(node); }
  // Its scores are float32 anyway, but its heads are stored as its result is.
  Magnitude after(const Attention& /*attention*/, const Node& node) {
    for (const Id head : std::span(node.inputs).first(attention::kMasks)) {
      if (of(head).is_wide()) return sum_of(of(head), {1, 2});
    }
    return {};
  }
  Magnitude after(const Gather& /*gather*/, const Node& node) { return of(node.inputs[0]); }
  static Magnitude after(const ConvolveCodes& /*layer*/, const Node& /*node*/) { return {}; }
  static Magnitude after(const Launch& /*launch*/, const Node& /*node*/) { return {}; }

  Magnitude after_layer(const Node& node) {
    Magnitude result = times(of(node.inputs[conv::kInput]), weights_of(node));
    for (const Id addend : std::span(node.inputs).subspan(conv::kBias))
      result = sum_of(result, of(addend));
    return result.is_wide() ? result : Magnitude();
  }

  Magnitude after(const Map& map, const Node& node) {
    std::vector<Magnitude> results;
    for (const builtin::Chain::Link& link : map.chain.links) {
      std::vector<Magnitude> arguments;
      arguments.reserve(link.terms.size());
      for (const auto& [is_link, index] : link.terms)
        arguments.push_back(is_link ? results[index] : of(node.inputs[index]));
      const auto& [is_link, last] = link.terms.back();
      const auto scalar = is_link ? std::nullopt : graph_.scalar(node.inputs[last]);
      results.push_back(after(link, arguments, scalar));
    }
    return results.empty() ? of(node.inputs[0]) : results.back();
  }

  // `scalar` is the last argument, if that is one.
  static Magnitude after(const builtin::Chain::Link& link, const std::vector<Magnitude>& arguments,
                         std::optional<float> scalar) {
    const auto is_among = [&](std::string_view functions) {
      return std::ranges::count(split(functions, ' '), link.function) > 0;
    };
    const Magnitude& a = arguments.front();
    const Magnitude& b = arguments.back();
    if (is_among("add subtract maximum minimum choose"))
      return sum_of(arguments[arguments.size() - 2], b);
    if (is_among("multiply")) return link.terms[0] == link.terms[1] ? power_of(a, 2) : times(a, b);
    if (is_among("from_code")) return times(a, arguments[1]);
    if (is_among("divide")) return quotient_of(a, b);
    if (is_among("sqrt")) return power_of(a, 0.5);
    if (is_among("power") && scalar) return power_of(a, *scalar);
    if (is_among("power exp expm1")) return {1, 2};
    if (is_among("log log1p sin cos tanh erf signum sigmoid hard_sigmoid equal less at_most"))
      return {1, 0};
    return {.size = a.size, .degree = a.degree, .is_long_sum = a.is_long_sum};
  }

  Magnitude after(const Reduce& reduce, const Node& node) {
    if (reduce.combining == Reduce::Combining::product) return {1, 2};
    const Id input = node.inputs[0];
    Magnitude result = power_of(of(input), reduce.term == Reduce::Term::squared_deviation ? 2 : 1);
    const Dim terms = product_of(in_order(graph_.values[input].shape, reduce.axes));
    if (reduce.combining != Reduce::Combining::sum || reduce.divisor == terms) return result;
    // A sum of even a few hundred ordinary values can pass float16's range.
    result.size *= kFreeSize;
    if (reduce.term == Reduce::Term::exponential) result = {1, 2};
    result.is_long_sum = guard_less(kMostShares, terms);
    return result;
  }

  // The variance is a square, but the mean is not. Both are always stored as float32.
  Magnitude after(const Statistics& /*statistics*/, const Node& node) { return of(node.inputs[0]); }

  Magnitude after(const Softmax& softmax, const Node& node) {
    static_assert(builtin::Rows::kLongest <= kMostShares, "A longer softmax is decomposed.");
    return softmax.takes_log ? of(node.inputs[0]) : Magnitude();
  }

  Magnitude after(const Norm& /*norm*/, const Node& node) {
    const Magnitude scaled = node.inputs.size() > 1 ? times({}, of(node.inputs[1])) : Magnitude();
    return node.inputs.size() > 2 ? sum_of(scaled, of(node.inputs[2])) : scaled;
  }

  Magnitude after(const Resample& resample, const Node& node) {
    const double fill = std::abs(real_of(resample.fill.word.hint(), resample.fill.dtype));
    return sum_of(of(node.inputs[0]), {std::isfinite(fill) ? fill : 0, 0});
  }

  // The other operations move or pool their inputs' elements.
  Magnitude after(const auto& /*operation*/, const Node& node) {
    Magnitude result = of(node.inputs[0]);
    for (const Id input : std::span(node.inputs).subspan(1)) result = sum_of(result, of(input));
    return result;
  }

  const Graph& graph_;
  std::vector<std::optional<Magnitude>> found_;  // By value.
};

}  // namespace

std::vector<bool> find_wide_values(const Graph& graph) {
  return RangeFinder(graph).run();
}

}  // namespace sporkle::model
