// Evaluates operations on constants, on the host and in any dtype.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"
#include "ops/builtin/host_chain.hpp"

namespace sporkle::model {
namespace {

using HostFunction = Number (*)(Number, Number, Number);

Number larger(Number a, Number b, Number /*unused*/ = 0) {
  return std::isnan(a) || a > b ? a : b;
}

Number smaller(Number a, Number b, Number /*unused*/ = 0) {
  return std::isnan(a) || a < b ? a : b;
}

Number floored_remainder(Number a, Number b, Number /*unused*/) {
  const Number rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// What shapes are computed with, exactly; null for the rest. Storing a quotient as an integer
// truncates it.
HostFunction host_function(std::string_view name) {
  using N = Number;
  static const std::map<std::string_view, HostFunction> functions{
      {"add", [](N a, N b, N) { return a + b; }},
      {"subtract", [](N a, N b, N) { return a - b; }},
      {"multiply", [](N a, N b, N) { return a * b; }},
      {"divide", [](N a, N b, N) { return a / b; }},
      {"power", [](N a, N b, N) { return std::pow(a, b); }},
      {"mod", [](N a, N b, N) { return std::fmod(a, b); }},
      {"modulo", floored_remainder},
      {"maximum", larger},
      {"minimum", smaller},
      {"clip", [](N a, N least, N most) { return smaller(larger(a, least), most); }},
      {"abs", [](N a, N, N) { return std::abs(a); }},
      {"sqrt", [](N a, N, N) { return std::sqrt(a); }},
      {"round_down", [](N a, N, N) { return std::floor(a); }},
      {"round_up", [](N a, N, N) { return std::ceil(a); }},
      {"round_to_even", [](N a, N, N) { return std::nearbyint(a); }},
      {"equal", [](N a, N b, N) { return static_cast<N>(a == b); }},
      {"less", [](N a, N b, N) { return static_cast<N>(a < b); }},
      {"at_most", [](N a, N b, N) { return static_cast<N>(a <= b); }},
      {"choose", [](N test, N a, N b) { return test != 0 ? a : b; }}};
  const auto found = functions.find(name);
  return found != functions.end() ? found->second : nullptr;
}

class Evaluator {
 public:
  using Result = std::optional<Constant>;

  Evaluator(std::vector<Constant> inputs, Value output, Budget& budget)
      : inputs_(std::move(inputs)), output_(std::move(output)), budget_(budget) {}

  Result operator()(const Convolve& /*operation*/) const { return std::nullopt; }
  Result operator()(const Pool& /*operation*/) const { return std::nullopt; }
  Result operator()(const Reshape& /*operation*/) const {
    return inputs_[0].reshaped(output_.shape);
  }

  Result operator()(const Map& map) const {
    if (map.chain.links.empty()) {
      spend();
      return Constant(converted(inputs_[0].view(), output_.dtype));
    }
    const HostFunction function = host_function(map.function());
    std::vector<View> views;
    for (const auto& [is_link, input] : map.chain.links.front().terms)
      views.push_back(View::dense(inputs_[input].shape(), input).broadcast(output_.shape));
    if (function == nullptr) return by_kernel(map.function(), views);
    return generate([&](std::int64_t index) {
      std::array<Number, 3> values{};
      std::ranges::transform(views, values.begin(), [&](const View& view) {
        return inputs_[view.storage].at(view.place_of(index));
      });
      return function(values[0], values[1], values[2]);
    });
  }

  Result operator()(const Index& index) const {
    spend();
    const View view = View::dense(inputs_[0].shape()).indexed(index, output_.shape);
    const auto* const first = static_cast<const std::byte*>(inputs_[0].view().data()) +
                              (static_cast<std::size_t>(view.offset) * size_of(output_.dtype));
    return Constant(Array(ArrayView(first, output_.dtype, view.shape, view.strides)));
  }

  Result operator()(const Concat& concat) const {
    Array result = allocate();
    const View whole = View::dense(output_.shape);
    for (View part = whole; const Constant& input : inputs_) {
      part.shape = input.shape();
      for (std::int64_t index = 0; index < input.size(); ++index)
        store_number(result, part.place_of(index), input.at(index));
      part.offset += part.shape[concat.axis] * whole.strides[concat.axis];
    }
    return Constant(std::move(result));
  }

  Result operator()(const Reduce& reduce) const {
    if (reduce.term != builtin::Reduction::Term::plain) return std::nullopt;
    budget_.spend(inputs_[0].shape(), inputs_[0].dtype());  // For the time.
    constexpr std::string_view kCombinings[] = {"add", "multiply", "maximum", "minimum"};
    const HostFunction combine =
        host_function(kCombinings[static_cast<std::size_t>(reduce.combining)]);
    View kept = View::dense(inputs_[0].shape());
    const View terms{0, 0, in_order(kept.shape, reduce.axes), in_order(kept.strides, reduce.axes)};
    const std::int64_t count = element_count(terms.shape);
    kept.shape = output_.shape;
    return generate([&](std::int64_t index) {
      Number total = reduce.start();
      for (std::int64_t term = 0; term < count; ++term)
        total = combine(total, inputs_[0].at(kept.place_of(index) + terms.place_of(term)), 0);
      return total / reduce.divisor;
    });
  }

  Result operator()(const Resample& resample) const {
    if (!resample.only_gathers) return std::nullopt;
    View from = View::dense(inputs_[0].shape());
    const std::int64_t stride = std::exchange(from.strides[resample.axis], 0);
    from.shape = output_.shape;
    return generate([&](std::int64_t index) {
      const auto source =
          static_cast<std::int64_t>(inputs_[1].at(index / stride % from.shape[resample.axis]));
      return source < 0 ? resample.fill : inputs_[0].at(from.place_of(index) + (source * stride));
    });
  }

 private:
  [[nodiscard]] Result by_kernel(std::string_view function, const std::vector<View>& views) const {
    if (output_.dtype != DType::float32) return std::nullopt;
    std::vector<Array> arguments;
    for (const View& view : views) {
      spend();
      const Constant& input = inputs_[view.storage];
      arguments.emplace_back(
          ArrayView(input.view().data(), input.dtype(), view.shape, view.strides), DType::float32);
    }
    return Constant(builtin::apply_on_host(function, arguments));
  }

  void spend() const { budget_.spend(output_.shape, output_.dtype); }

  [[nodiscard]] Array allocate() const {
    spend();
    return Array(output_.shape, output_.dtype);
  }

  template <class Element>
  [[nodiscard]] Constant generate(const Element& element) const {
    Array result = allocate();
    for (std::int64_t index = 0; index < result.size(); ++index)
      store_number(result, index, element(index));
    return Constant(std::move(result));
  }

  std::vector<Constant> inputs_;
  Value output_;
  Budget& budget_;
};

}  // namespace

Folder constant_folder(Budget& budget, bool folds_weights) {
  return [&budget, folds_weights](const Graph& graph, const Node& node) -> std::optional<Constant> {
    std::vector<Constant> inputs;
    for (const Id input : node.inputs) {
      const std::optional<Constant>& values = graph.values[input].constant;
      if (!values) return std::nullopt;
      inputs.push_back(*values);
    }
    const Value& output = graph.values[node.output];
    const auto fits_device = [](DType dtype) { return dtype == storage_dtype(dtype); };
    if (!folds_weights && output.shape.size() > 1 && fits_device(output.dtype) &&
        fits_device(inputs.front().dtype()))
      return std::nullopt;
    return std::visit(Evaluator(std::move(inputs), output, budget), node.operation);
  };
}

}  // namespace sporkle::model
