// The losses of a classifier.
#include "onnx/operators/elementwise.hpp"

namespace sporkle::model {
namespace {

// The classes are the second axis of the logarithms.
Id negative_log_likelihood(Builder& b, const Call& call, Id logarithms) {
  Id labels = integer_input(b, call, 1);
  Dims shape = b.shape(logarithms);
  const Dim classes = std::exchange(shape[axis_of(1, shape.size())], 1);
  Dims points = shape;
  points.erase(points.begin() + 1);
  if (!guard_equal(b.shape(labels), points))
    fail("its labels must be {}; got {}", format_dims(points), format_dims(b.shape(labels)));
  const std::optional<Id> given = call.optional_input(2);
  if (given && !guard_equal(b.shape(*given), {classes}))
    fail("it needs a weight for each of {} classes; got {}", classes.hint(),
         format_dims(b.shape(*given)));

  const Shape ignored = call.attribute<Shape>("ignore_index").value_or(Shape());
  const Id counts = ignored.empty() ? b.integer(1, DType::boolean)
                                    : compare(b, "differs", labels, b.integer(ignored.front()));
  const auto if_counted = [&](Id id) {
    return ignored.empty() ? id : where(b, counts, id, b.integer(0, b.dtype(id)));
  };
  labels = if_counted(labels);
  const Id weights =
      given ? b.gather(*given, 0, labels) : b.expand(b.integer(1, b.dtype(logarithms)), points);
  const Id chosen =
      apply(b, "GatherElements", {logarithms, b.reshape(labels, shape)}, {{"axis", Shape{1}}})
          .front();
  const Id losses =
      if_counted(b.map("multiply", {b.map("negate", {b.reshape(chosen, points)}), weights}));

  const std::string reduction = call.text("reduction", "mean");
  if (reduction == "none") return losses;
  const auto total = [&](Id id) {
    return b.reshape(b.reduce(id, {axes_from(0, points.size())}), {});
  };
  return reduction == "sum" ? total(losses)
                            : b.map("divide", {total(losses), total(if_counted(weights))});
}

Outputs lower_likelihood_loss(Builder& b, const Call& call) {
  return {negative_log_likelihood(b, call, real_input(b, call))};
}

Outputs lower_cross_entropy_loss(Builder& b, const Call& call) {
  const Id scores = real_input(b, call);
  const Id logarithms = apply(b, "LogSoftmax", {scores}, {{"axis", Shape{1}}}).front();
  return {negative_log_likelihood(b, call, logarithms), b.cast(logarithms, b.dtype(scores))};
}

}  // namespace

Family losses_operators() {
  constexpr std::string_view kAttributes = "ignore_index reduction=none|sum|mean";
  return {{"NegativeLogLikelihoodLoss", lower_likelihood_loss, kAttributes},
          {"SoftmaxCrossEntropyLoss", lower_cross_entropy_loss, kAttributes,
           Operator::Gives::first_input, 2}};
}

}  // namespace sporkle::model
