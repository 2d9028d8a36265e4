#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

Outputs lower_softmax(Builder& b, const Call& call, bool takes_log) {
  const Id x = call.input(0);
  const bool flattens = call.opset < 13;
  const std::size_t axis = axis_of(call.integer("axis", flattens ? 1 : -1), b.rank(x));
  const Axes axes = flattens ? axes_from(axis, b.rank(x)) : Axes{axis};
  return {b.softmax(x, {.axes = axes, .takes_log = takes_log})};
}

}  // namespace

Family softmax_operators() {
  return {
      {"Softmax", [](Builder& b, const Call& call) { return lower_softmax(b, call, false); },
       "axis"},
      {"LogSoftmax", [](Builder& b, const Call& call) { return lower_softmax(b, call, true); },
       "axis"},
  };
}

}  // namespace sporkle::model
