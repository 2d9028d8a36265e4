// Adds operations to a graph: checks their shapes, infers the result's, and folds them if their
// inputs are constants. Arithmetic on float16 gives float32, so that an operator rounds only once.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "graph/budget.hpp"
#include "graph/graph.hpp"

namespace sporkle::model {

/// Gives the node's result, if it can be known now.
using Folder = std::function<std::optional<Constant>(const Graph&, const Node&)>;

/// As NumPy broadcasts.
Shape broadcast_shapes(const Shape& a, const Shape& b);

class Builder {
 public:
  Builder(Graph& graph, Folder fold, Budget& budget)
      : graph_(graph), fold_(std::move(fold)), budget_(budget) {}

  /// Of the nodes to come.
  void set_name(const std::string& name) { name_ = name; }

  [[nodiscard]] Shape shape(Id id) const { return graph_.values[id].shape; }
  [[nodiscard]] std::size_t rank(Id id) const { return graph_.values[id].shape.size(); }
  [[nodiscard]] DType dtype(Id id) const { return graph_.values[id].dtype; }
  [[nodiscard]] bool is_constant(Id id) const { return graph_.values[id].constant.has_value(); }
  [[nodiscard]] std::optional<float> scalar_in(Id id) const { return graph_.scalar(id); }
  /// Throws InputError unless it is a constant.
  [[nodiscard]] Constant known(Id id) const;

  Id constant(const Constant& values) {
    budget_.spend(values.shape(), values.dtype());
    return graph_.add(values);
  }
  Id scalar(float value);
  Id zeros(const Shape& shape) { return expand(scalar(0), shape); }

  /// `function` is one of builtin's, or one that is only folded. A computed truth is float32.
  Id map(std::string_view function, const std::vector<Id>& arguments,
         std::optional<DType> result = {});
  Id cast(Id x, DType dtype, bool must_round = false);
  /// A cast of what an operator has just computed, which nothing else reads yet. If that is a
  /// constant, later operators still read it unrounded.
  Id narrow(Id x, DType dtype);

  Id reshape(Id x, const Shape& shape);
  Id transpose(Id x, const Axes& order);
  Id expand(Id x, const Shape& shape);
  Id slice(Id x, std::size_t axis, std::int64_t start, std::int64_t count, std::int64_t step = 1);
  Id concat(const std::vector<Id>& parts, std::size_t axis);

  /// For each of `length` results and each tap, a source along the axis and a weight. A negative
  /// source stands for the fill.
  using Tap = std::pair<std::int64_t, double>;
  Id resample(Id x, const Resample& how, std::int64_t length, std::int64_t taps,
              const std::function<Tap(std::int64_t result, std::int64_t tap)>& tap_of);
  Id gather(Id x, Resample how, std::int64_t length,
            const std::function<std::int64_t(std::int64_t result)>& source_of);

  Id convolve(Id x, Id weights, std::optional<Id> bias, const Convolve& how);
  Id pool(Id x, const builtin::Pooling& pooling, DType result);
  Id reduce(Id x, const Axes& axes, const builtin::Reduction& reduction,
            const std::vector<Id>& centres = {});
  Id mean(Id x, const Axes& axes, builtin::Reduction::Term term = {},
          const std::vector<Id>& centres = {});
  /// If `x` is a computed mean, or a view of one: the true mean less `x`. A difference from the
  /// mean needs it, since the mean's rounding may be larger than the spread.
  std::optional<Id> correction_of(Id x);

 private:
  /// How a value comes from a sum.
  struct SumTrace {
    Node sum;
    std::optional<Node> scaling{};  ///< What makes it a mean, unless it is one itself.
    std::optional<Id> mean{};       ///< The first value that is one.
    std::vector<Node> views{};
  };

  Id emit(Operation operation, std::vector<Id> inputs, const Shape& shape, DType dtype);
  void trace_sum(const Node& node);
  [[nodiscard]] DType wide_dtype(const std::vector<Id>& inputs) const;
  /// Of the first that is computed.
  [[nodiscard]] DType leading_dtype(const std::vector<Id>& inputs) const;

  Graph& graph_;
  Folder fold_;
  Budget& budget_;
  std::string name_;
  std::map<std::pair<std::size_t, std::vector<Id>>, Id> joined_;  // By axis and parts.
  std::map<Id, SumTrace> sums_;
  std::map<Id, Id> corrections_;  // By the mean.
  std::map<Id, Id> unrounded_;    // The float32 behind a folded float16 constant.
};

}  // namespace sporkle::model
