
#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

Dims shape_with_channels(const Builder& b, const Call& call) {
  Dims shape = b.shape(call.input(0));
  if (shape.size() < 2) fail("its input needs a batch and channels; got {}", format_dims(shape));
  return shape;
}

// An input with a value for each channel, shaped to be broadcast.
Id per_channel(Builder& b, const Call& call, std::size_t input) {
  const Dims image = shape_with_channels(b, call);
  if (const Dims given = b.shape(call.input(input)); !guard_equal(given, Dims{image[1]}))
    fail("its input {} must be [{}], one for each channel; got {}", input + 1, image[1].hint(),
         format_dims(given));
  Dims shape(image.size() - 1, 1);
  shape[0] = image[1];
  return b.reshape(call.input(input), shape);
}

Id deviation_of(Builder& b, const Call& call, Id variance) {
  return b.map("sqrt", {b.map("add", {variance, b.scalar(call.real("epsilon", 1e-5F))})});
}

struct Standardised {
  Id values;
  Id mean;
  Id inverse_deviation;
};

// The corrected two-pass algorithm. The mean of the squares would cancel, and the mean's own
// rounding may be larger than the spread.
Standardised standardise(Builder& b, const Call& call, Id x, const Axes& axes) {
  const Id rough = b.mean(x, axes);
  const Id correction = b.mean(x, axes, Reduce::Term::deviation, {rough});
  const Id mean = b.map("add", {rough, correction});
  const Id variance = b.mean(x, axes, Reduce::Term::squared_deviation, {rough, correction});
  const Id inverse = b.map("divide", {b.scalar(1), deviation_of(b, call, variance)});
  const Id centred = b.map("subtract", {b.map("subtract", {x, rough}), correction});
  return {b.map("multiply", {centred, inverse}), mean, inverse};
}

Id scale_channels(Builder& b, const Call& call, Id x) {
  const Id scaled = b.map("multiply", {x, per_channel(b, call, 1)});
  return b.map("add", {scaled, per_channel(b, call, 2)});
}

Outputs lower_batch_norm(Builder& b, const Call& call) {
  if (call.output_count() > 1)
    fail("it has the outputs of training; export the model for inference");
  const Id x = call.input(0);
  const Dims shape = b.shape(x);
  // A list has one channel. Without `spatial`, each position may have statistics of its own.
  const Dims whole = shape.size() > 1 ? Dims(shape.begin() + 1, shape.end()) : Dims{1};
  const bool may_be_whole = shape.size() == 1 || call.integer("spatial", 1) == 0;
  const auto parameter = [&](std::size_t input) {
    const Id given = call.input(input);
    return may_be_whole && guard_equal(b.shape(given), whole) ? given : per_channel(b, call, input);
  };
  const Id scale = b.map("divide", {parameter(1), deviation_of(b, call, parameter(4))});
  const Id shift = parameter(2);
  const Id centred = b.map("subtract", {x, parameter(3)});
  return {b.map("add", {b.map("multiply", {centred, scale}), shift})};
}

Outputs lower_instance_norm(Builder& b, const Call& call) {
  const Id x = call.input(0);
  return {scale_channels(b, call, standardise(b, call, x, axes_from(2, b.rank(x))).values)};
}

Outputs lower_group_norm(Builder& b, const Call& call) {
  const Dims shape = shape_with_channels(b, call);
  const std::int64_t groups = call.integer("num_groups");
  if (groups < 1 || guard_value(shape[1]) % groups != 0)
    fail("{} groups do not divide {} channels", groups, shape[1].hint());
  Dims split = shape;
  split[1] = split[1] / groups;
  split.insert(split.begin() + 1, groups);
  const Id values =
      standardise(b, call, b.reshape(call.input(0), split), axes_from(2, split.size())).values;
  return {scale_channels(b, call, b.reshape(values, shape))};
}

Outputs lower_layer_norm(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Axes axes = axes_from(axis_of(call.integer("axis", -1), b.rank(x)), b.rank(x));
  const auto [values, mean, inverse_deviation] = standardise(b, call, x, axes);
  Id result = b.map("multiply", {values, call.input(1)});
  if (const std::optional<Id> bias = call.optional_input(2)) result = b.map("add", {result, *bias});
  if (!guard_equal(b.shape(result), b.shape(x)))
    fail("its scale and bias must be broadcast to its input");
  return {result, mean, inverse_deviation};
}

Outputs lower_lrn(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const std::int64_t channels = guard_value(shape_with_channels(b, call)[1]);
  const std::int64_t size = call.integer("size");
  require_list("size", {size}, 1, 1);
  const double weight = call.real("alpha", 1e-4F) / static_cast<double>(size);
  const auto neighbours = [=](std::int64_t channel, std::span<Builder::Tap> taps) {
    for (std::int64_t source = channel - ((size - 1) / 2); Builder::Tap& tap : taps) {
      tap = {source < channels ? source : -1, weight};
      ++source;
    }
  };
  const auto filler = [=](const Shape& /*sizes*/) { return Builder::FillTaps(neighbours); };
  const Id nearby = b.resample(b.map("multiply", {x, x}), {1}, channels, size, {}, filler);
  const Id base = b.map("add", {nearby, b.scalar(call.real("bias", 1))});
  return {b.map("divide", {x, b.map("power", {base, b.scalar(call.real("beta", 0.75F))})})};
}

}  // namespace

Family normalisation_operators() {
  return {
      {"BatchNormalization", lower_batch_norm, "epsilon momentum spatial=0|1 training_mode=0"},
      {"InstanceNormalization", lower_instance_norm, "epsilon"},
      {.type = "GroupNormalization",
       .lower = lower_group_norm,
       .attributes = "epsilon num_groups stash_type=1",
       .first_opset = 21},
      {.type = "LayerNormalization",
       .lower = lower_layer_norm,
       .attributes = "axis epsilon stash_type=1",
       .outputs = 3},
      {"LRN", lower_lrn, "alpha beta bias size"},
  };
}

}  // namespace sporkle::model
