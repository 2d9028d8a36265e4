#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

Outputs lower_softmax(Builder& b, const Call& call, bool takes_log) {
  const Id x = call.input(0);
  const bool flattens = call.opset < 13;
  const std::size_t axis = axis_of(call.integer("axis", flattens ? 1 : -1), b.rank(x));
  const Axes axes = flattens ? axes_from(axis, b.rank(x)) : Axes{axis};
  const Id largest = b.reduce(x, {axes, Reduce::Combining::largest});
  const Id shifted = b.map("subtract", {x, largest});
  const Id terms = b.map("exp", {shifted});
  if (!takes_log)
    return {b.map("divide", {terms, b.reduce(x, {.axes = axes, .term = Reduce::Term::exponential},
                                             {largest})})};
  // The largest term is 1, and is left out of the sum so that it does not swamp the others.
  const Id ones = b.map("round_down", {terms});
  const Id ties = b.map("subtract", {b.reduce(ones, {axes}), b.scalar(1)});
  const Id others = b.map("add", {b.reduce(b.map("subtract", {terms, ones}), {axes}), ties});
  return {b.map("subtract", {shifted, b.map("log1p", {others})})};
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
