// Running sums and products along an axis.
#include "onnx/operators/elementwise.hpp"

namespace sporkle::model {
namespace {

Operator cumulative(std::string_view type, Scanning how) {
  const auto lower = [how](Builder& b, const Call& call) {
    Id x = call.input(0);
    if (b.dtype(x) == DType::boolean) fail("it cannot take truths");
    const std::size_t axis = axis_of(guard_value(size_in(b, call.input(1), "axis")), b.rank(x));
    Dims shape = b.shape(x);
    if (product_of(shape) == 0) return Outputs{x};
    const Dim length = std::exchange(shape[axis], 1);
    const auto in_direction = [&](Id id) {
      return call.integer("reverse", 0) != 0 ? b.slice(id, axis, length - 1, length, -1) : id;
    };
    x = in_direction(x);
    if (call.integer("exclusive", 0) != 0) {
      const Id start = b.expand(b.integer(how == Scanning::sum ? 0 : 1, b.dtype(x)), shape);
      x = b.slice(b.concat({start, x}, axis), axis, 0, length);
    }
    return Outputs{in_direction(b.scan(x, axis, how))};
  };
  return {type, lower, "exclusive=0|1 reverse=0|1"};
}

Outputs lower_log_cum_sum_exp(Builder& b, const Call& call) {
  const Id x = real_input(b, call);
  return {b.scan(x, axis_of(call.integer("axis", 0), b.rank(x)), Scanning::log_sum_exp)};
}

}  // namespace

Family cumulative_operators() {
  return {cumulative("CumSum", Scanning::sum),
          cumulative("CumProd", Scanning::product),
          {"LogCumSumExp", lower_log_cum_sum_exp, "axis"}};
}

}  // namespace sporkle::model
