#include <algorithm>
#include <limits>

#include "core/elements.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

using Combining = Reduce::Combining;
using Reducer = Id (*)(Builder&, Id, const Axes&);

template <Combining kCombining>
Id combine(Builder& b, Id x, const Axes& axes) {
  return b.reduce(x, {axes, kCombining});
}

// The root or the logarithm of integers is truncated, and so must be all but exact.
Id as_real(Builder& b, Id x) {
  return is_float(b.dtype(x)) ? x : b.cast(x, DType::float64);
}

Id sum_of_squares(Builder& b, Id x, const Axes& axes) {
  return b.reduce(b.map("multiply", {x, x}), {axes});
}

// The sum of exp(x - centre), which cannot overflow.
Id sum_of_exponentials(Builder& b, Id x, const Axes& axes, Id centre) {
  return b.reduce(x, {.axes = axes, .term = Reduce::Term::exponential}, {centre});
}

Id log_sum_exp(Builder& b, Id x, const Axes& axes) {
  x = as_real(b, x);
  const Id largest = combine<Combining::largest>(b, x, axes);
  const DType dtype = b.dtype(largest);
  const double finite = dtype == DType::float64 ? std::numeric_limits<double>::max()
                                                : std::numeric_limits<float>::max();
  const Id centre = b.map("clip", {largest, b.number(-finite, dtype), b.number(finite, dtype)});
  return b.map("add", {b.map("log", {sum_of_exponentials(b, x, axes, centre)}), centre});
}

Operator reduction(std::string_view type, Reducer reducer) {
  const auto lower = [reducer](Builder& b, const Call& call) {
    const Id x = call.input(0);
    Axes axes = axes_of(call.integers("axes", 1).value_or(Shape()), b.rank(x));
    if (axes.empty() && call.integer("noop_with_empty_axes", 0) == 0)
      axes = axes_from(0, b.rank(x));
    const Id result = reducer(b, x, axes);
    if (call.integer("keepdims", 1) != 0) return Outputs{result};
    Dims kept;
    for (std::size_t axis = 0; const Dim& extent : b.shape(x)) {
      if (std::ranges::count(axes, axis++) == 0) kept.push_back(extent);
    }
    return Outputs{b.reshape(result == x ? x : b.narrow(result, b.dtype(x)), kept)};
  };
  return {type, lower, "axes keepdims noop_with_empty_axes"};
}

}  // namespace

Family reductions_operators() {
  return {
      reduction("ReduceSum", combine<Combining::sum>),
      reduction("ReduceProd", combine<Combining::product>),
      reduction("ReduceMax", combine<Combining::largest>),
      reduction("ReduceMin", combine<Combining::least>),
      reduction("ReduceMean", [](Builder& b, Id x, const Axes& axes) { return b.mean(x, axes); }),
      reduction("ReduceSumSquare", sum_of_squares),
      reduction("ReduceL1", [](Builder& b, Id x,
                               const Axes& axes) { return b.reduce(b.map("abs", {x}), {axes}); }),
      reduction("ReduceL2",
                [](Builder& b, Id x, const Axes& axes) {
                  return b.map("sqrt", {sum_of_squares(b, as_real(b, x), axes)});
                }),
      reduction("ReduceLogSum",
                [](Builder& b, Id x, const Axes& axes) {
                  return b.map("log", {b.reduce(as_real(b, x), {axes})});
                }),
      reduction("ReduceLogSumExp", log_sum_exp),
  };
}

}  // namespace sporkle::model
