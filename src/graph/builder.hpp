// Adds operations to a graph: checks their shapes, infers the result's, and folds them if their
// inputs are known. Arithmetic on float16 gives float32, so that an operator rounds only once.
#pragma once

#include <array>
#include <exception>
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
using Folder = std::function<std::optional<Value>(const Graph&, const Node&)>;

/// As NumPy broadcasts. It guards that each pair of extents stays equal, or that one stays 1.
Dims broadcast_shapes(const Dims& a, const Dims& b);

/// Thrown where lowering cannot go on without the elements of values that the model computes. The
/// model is then cut before that node, and goes on once they have been read back.
struct NeedsValues : std::exception {
  explicit NeedsValues(std::vector<Id> needed) : ids(std::move(needed)) {}

  std::vector<Id> ids;
};

/// How a scan combines its terms. The first four are Reduce::Combining's.
enum class Scanning : std::uint8_t { sum, product, largest, least, log_sum_exp };

/// The 8-bit codes that some reals are made of.
struct Dequantised {
  Id codes;
  Id scale;
  std::optional<Id> zero;
  std::optional<std::size_t> axis;  ///< Empty if all elements have the same scale and zero point.
};

class Builder {
 public:
  Builder(Graph& graph, Folder fold, Budget& budget)
      : graph_(graph), fold_(std::move(fold)), budget_(budget) {}

  /// Gives an int32 scalar on the device, which is another each time that the graph runs.
  std::function<Id()> call_number;

  /// By the reals, so that a layer which reads them can take the codes instead.
  std::map<Id, Dequantised> dequantised;

  /// Of the nodes to come.
  void set_name(const std::string& name) { name_ = name; }
  /// Of the convolutions and products to come, as in Multiply.
  void set_exact(bool is_exact) { is_exact_ = is_exact; }

  [[nodiscard]] Dims shape(Id id) const { return graph_.values[id].shape; }
  [[nodiscard]] std::size_t rank(Id id) const { return graph_.values[id].shape.size(); }
  [[nodiscard]] DType dtype(Id id) const { return graph_.values[id].dtype; }
  [[nodiscard]] bool is_known(Id id) const { return graph_.values[id].is_known(); }
  [[nodiscard]] std::optional<float> scalar_in(Id id) const { return graph_.scalar(id); }
  /// Null unless a node computes it. It is valid until the next is added.
  [[nodiscard]] const Node* producer(Id id) const;
  /// Whether it is computed by a broadcast along that axis.
  [[nodiscard]] bool repeats_along(Id id, std::size_t axis) const;
  /// These throw NeedsValues unless it is known. The second guards what depends on sizes.
  [[nodiscard]] std::vector<Element> elements(Id id) const;
  [[nodiscard]] Constant known(Id id) const;

  Id constant(const Constant& values) {
    budget_.spend(values.shape(), values.dtype());
    return graph_.add(values);
  }
  Id scalar(float value);
  /// These two are scalars, which are converted as Cast does.
  Id number(double value, DType dtype);
  Id integer(const Dim& value, DType dtype = DType::int64);
  /// An int64 tensor.
  Id integers(const Dims& values, const Shape& shape) {
    return graph_.add(Value::of(values, shape, DType::int64));
  }
  /// Tensors of these shapes and dtypes, which `make` computes from the values of some sizes. They
  /// are constants if those are.
  std::vector<Id> tabulate(std::vector<Value> results, const Dims& sizes,
                           const std::function<std::vector<Array>(const Shape& sizes)>& make);
  Id zeros(const Dims& shape) { return expand(scalar(0), shape); }

  /// `function` is one of builtin::Chain's, and its value is cast to `result`. One that no device
  /// has in float64 needs the values of such arguments.
  Id map(std::string_view function, const std::vector<Id>& arguments,
         std::optional<DType> result = {});
  Id cast(Id x, DType dtype, bool must_round = false);
  /// The two dtypes have one width.
  Id bit_cast(Id x, DType to);
  /// A cast of what an operator has just computed, which nothing else reads yet. If that is a
  /// constant, later operators still read it unrounded.
  Id narrow(Id x, DType dtype);

  Id reshape(Id x, const Dims& shape);
  Id transpose(Id x, const Axes& order);
  Id expand(Id x, const Dims& shape);
  Id slice(Id x, std::size_t axis, const Dim& start, const Dim& count, std::int64_t step = 1);
  /// Replaces the axis by two: the runs of that length which begin `step` apart, and their
  /// elements.
  Id frames(Id x, std::size_t axis, const Dim& length, std::int64_t step);
  Id concat(const std::vector<Id>& parts, std::size_t axis);

  /// A source along the axis, and its weight. A negative source stands for the fill.
  using Tap = std::pair<std::int64_t, double>;
  using FillTaps = std::function<void(std::int64_t result, std::span<Tap> taps)>;
  /// These two have `length` results. They keep their function, which gets the values of `sizes`.
  Id resample(Id x, const Resample& how, const Dim& length, std::int64_t taps, const Dims& sizes,
              const std::function<FillTaps(const Shape& sizes)>& filler_for);
  Id rearrange(
      Id x, Resample how, const Dim& length, const Dims& sizes,
      const std::function<std::int64_t(const Shape& sizes, std::int64_t result)>& source_of);
  /// On the device, which checks the indices.
  Id gather(Id x, std::size_t axis, Id indices);

  /// Gives tensors of the shapes and dtypes of `results`. If none of those has elements, nothing is
  /// launched; otherwise the kernel's loop must have an iteration. Short reals are cast to float32.
  /// Data in float64 is refused, though a known float64 beside other computed reals is cast too.
  std::vector<Id> launch(Launch how, std::vector<Id> inputs, const std::vector<Value>& results);
  /// The int32 numbers from zero, along one of `rank` axes. The others have one element.
  Id iota(const Dim& length, std::size_t axis = 0, std::size_t rank = 1);

  /// Fills in the windows' inputs, outputs and kernels.
  Id convolve(Id x, Id weights, std::optional<Id> bias, Convolve how);
  Id convolve(Id codes, Id weights, ConvolveCodes how);
  Id multiply(Id a, Id b);
  /// `attend` is the way to it, and the shapes agree.
  Id attention(const Attention& how, const std::vector<Id>& inputs, DType dtype);
  Id pool(Id x, const Pool& pool, DType result);
  /// Integers are exact, and wrap.
  Id reduce(Id x, const Reduce& reduce, const std::vector<Id>& centres = {});
  Id mean(Id x, const Axes& axes, Reduce::Term term = {}, const std::vector<Id>& centres = {});
  /// The running totals along the axis, each with its own element. Their error hardly grows with
  /// the length.
  Id scan(Id x, std::size_t axis, Scanning how = Scanning::sum);
  /// The mean as it is rounded, the true mean less that, and the variance. They keep the axes.
  std::array<Id, 3> statistics(Id x, const Axes& axes);
  Id softmax(Id x, const Softmax& how);
  /// The scale and the bias are broadcast.
  Id norm(Id x, const Norm& how, std::optional<Id> scale = {}, std::optional<Id> bias = {});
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

  Id emit(Operation operation, std::vector<Id> inputs, const Dims& shape, DType dtype);
  /// Slices of a constant along that axis which each fit in any device's buffer. Empty if the whole
  /// does.
  std::vector<Id> parts_of_large(Id x, std::size_t axis);
  /// For weights of [F, C, height, width]. It fills in the windows.
  Dims convolved_shape(Id x, const Shape& kernel, const Dims& bias, Convolve& how) const;
  void trace_sum(const Node& node);
  /// Makes a real float64 if and only if the other dtype is.
  Id in_precision_of(Id x, DType other);
  Id launch_scan(Id x, std::size_t axis, Scanning how, bool needs_only_last);
  Id reduction_terms(Id x, Reduce::Term term, const std::vector<Id>& centres);
  Id reduce_words(Id x, const Reduce& reduce, const Dims& result);
  /// A known float64 takes the precision of what is computed beside it.
  [[nodiscard]] bool needs_float64(const std::vector<Id>& inputs) const;
  [[nodiscard]] DType wide_dtype(const std::vector<Id>& inputs) const;
  /// Of the first that is computed.
  [[nodiscard]] DType leading_dtype(const std::vector<Id>& inputs) const;

  Graph& graph_;
  Folder fold_;
  Budget& budget_;
  std::string name_;
  bool is_exact_ = false;
  std::map<std::pair<std::size_t, std::vector<Id>>, Id> joined_;  // By axis and parts.
  std::map<Id, SumTrace> sums_;
  std::map<Id, Id> corrections_;  // By the mean.
  std::map<Id, Id> unrounded_;    // The float32 behind a folded float16 constant.
};

}  // namespace sporkle::model
