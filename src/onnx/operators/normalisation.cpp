#include "graph/composites.hpp"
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

float epsilon_of(const Call& call) {
  return call.real("epsilon", 1e-5F);
}

// In training, the batch's own statistics are used, and move the running ones towards them.
Outputs lower_batch_norm(Builder& b, const Call& call) {
  const bool has_statistics = call.output_count() > 1;
  const bool trains = call.opset < 14 ? has_statistics : call.integer("training_mode", 0) != 0;
  if (has_statistics && !trains) fail("it has the outputs of training, but not training_mode");
  const Id x = call.input(0);
  const Dims shape = b.shape(x);
  // A list has one channel. Without `spatial`, each position may have statistics of its own.
  const Dims whole = shape.size() > 1 ? Dims(shape.begin() + 1, shape.end()) : Dims{1};
  const bool may_be_whole = shape.size() == 1 || call.integer("spatial", 1) == 0;
  const auto is_whole = [&](std::size_t input) {
    return may_be_whole && guard_equal(b.shape(call.input(input)), whole);
  };
  const auto parameter = [&](std::size_t input) {
    return is_whole(input) ? call.input(input) : per_channel(b, call, input);
  };
  const auto normalised = [&](Id centred, Id variance) {
    const Id deviation = b.map("sqrt", {b.map("add", {variance, b.scalar(epsilon_of(call))})});
    const Id scale = b.map("divide", {parameter(1), deviation});
    return b.map("add", {b.map("multiply", {centred, scale}), parameter(2)});
  };
  if (!trains) {
    const Id variance = parameter(4);
    return {normalised(b.map("subtract", {x, parameter(3)}), variance)};
  }

  Axes axes = is_whole(3) ? Axes() : axes_from(2, shape.size());
  axes.insert(axes.begin(), 0);
  const Moments batch = moments_of(b, x, axes);
  const float momentum = call.real("momentum", 0.9F);
  const auto like = [&](Id statistic, std::size_t input) {
    return b.cast(b.reshape(statistic, b.shape(call.input(input))), b.dtype(call.input(input)));
  };
  const auto running = [&](Id statistic, std::size_t input) {
    const Id kept = b.map("multiply", {parameter(input), b.scalar(momentum)});
    return like(b.map("add", {kept, b.map("multiply", {statistic, b.scalar(1 - momentum)})}),
                input);
  };
  Outputs outputs{x, running(batch.mean, 3), running(batch.variance, 4), like(batch.mean, 3),
                  like(batch.variance, 4)};
  outputs.front() = normalised(batch.centred, batch.variance);
  return outputs;
}

Outputs lower_instance_norm(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Id scale = per_channel(b, call, 1);
  return {b.norm(x, {.axes = axes_from(2, b.rank(x)), .epsilon = epsilon_of(call)}, scale,
                 per_channel(b, call, 2))};
}

// Before opset 21, the scale and the bias have a value for each group.
Outputs lower_group_norm(Builder& b, const Call& call) {
  const Dims shape = shape_with_channels(b, call);
  const std::int64_t groups = call.integer("num_groups");
  if (groups < 1 || guard_value(shape[1]) % groups != 0)
    fail("{} groups do not divide {} channels", groups, shape[1].hint());
  Dims split = shape;
  split[1] = split[1] / groups;
  split.insert(split.begin() + 1, groups);
  const auto parameter = [&](std::size_t input) {
    Dims own(shape.size(), 1);
    own[0] = groups;
    if (call.opset >= 21) {
      own[1] = split[2];
      return b.reshape(per_channel(b, call, input), own);
    }
    if (const Dims given = b.shape(call.input(input)); !guard_equal(given, Dims{groups}))
      fail("before opset 21, its input {} must be [{}], one for each group; got {}", input + 1,
           groups, format_dims(given));
    return b.reshape(call.input(input), own);
  };
  const Id scale = parameter(1);
  const Id bias = parameter(2);
  const Id y =
      b.norm(b.reshape(call.input(0), split),
             {.axes = axes_from(2, split.size()), .epsilon = epsilon_of(call)}, scale, bias);
  return {b.reshape(b.narrow(y, b.dtype(call.input(0))), shape)};
}

Norm along_last_axes(const Builder& b, const Call& call, bool is_centred) {
  const std::size_t rank = b.rank(call.input(0));
  return {.axes = axes_from(axis_of(call.integer("axis", -1), rank), rank),
          .epsilon = epsilon_of(call),
          .is_centred = is_centred};
}

Id scaled_norm(Builder& b, const Call& call, const Norm& how, std::optional<Id> bias) {
  const Id y = b.norm(call.input(0), how, call.input(1), bias);
  if (!guard_equal(b.shape(y), b.shape(call.input(0))))
    fail("its scale and bias must be broadcast to its input");
  return y;
}

Outputs lower_layer_norm(Builder& b, const Call& call) {
  const Norm how = along_last_axes(b, call, true);
  Outputs outputs(3, call.input(0));
  if (call.wants(1) || call.wants(2)) {
    const Moments moments = moments_of(b, call.input(0), how.axes);
    outputs[1] = moments.mean;
    outputs[2] = inverse_deviation(b, moments.variance, how.epsilon);
  }
  outputs.front() = scaled_norm(b, call, how, call.optional_input(2));
  return outputs;
}

Outputs lower_rms_norm(Builder& b, const Call& call) {
  const Id y = scaled_norm(b, call, along_last_axes(b, call, false), std::nullopt);
  return {b.narrow(y, b.dtype(call.input(1)))};
}

// A row of zeros stays so.
Outputs lower_lp_norm(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Axes axes{axis_of(call.integer("axis", -1), b.rank(x))};
  const Id length = call.integer("p", 2) == 1
                        ? b.reduce(b.map("abs", {x}), {axes})
                        : b.map("sqrt", {b.reduce(b.map("multiply", {x, x}), {axes})});
  const Id zero = b.scalar(0);
  const Id is_zero = b.map("equal", {length, zero}, DType::boolean);
  const Id quotient = b.map("divide", {x, length});
  return {b.map("choose", {is_zero, zero, quotient}, b.dtype(quotient))};
}

Outputs lower_mean_variance_norm(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Shape axes = call.attribute<Shape>("axes").value_or(Shape{0, 2, 3});
  const Moments moments =
      moments_of(b, x, axes.empty() ? axes_from(0, b.rank(x)) : axes_of(axes, b.rank(x)));
  const Id deviation =
      b.map("add", {b.map("sqrt", {moments.variance}), b.scalar(call.real("epsilon", 1e-9F))});
  return {b.map("divide", {moments.centred, deviation})};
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
      {.type = "BatchNormalization",
       .lower = lower_batch_norm,
       .attributes = "epsilon momentum spatial=0|1 training_mode=0|1",
       .outputs = 5},
      {"InstanceNormalization", lower_instance_norm, "epsilon"},
      {"GroupNormalization", lower_group_norm, "epsilon num_groups stash_type=1"},
      {.type = "LayerNormalization",
       .lower = lower_layer_norm,
       .attributes = "axis epsilon stash_type=1",
       .outputs = 3},
      {.type = "RMSNormalization",
       .lower = lower_rms_norm,
       .attributes = "axis epsilon stash_type=1",
       .gives = Operator::Gives::second_input},
      {"LpNormalization", lower_lp_norm, "axis p=1|2"},
      {"MeanVarianceNormalization", lower_mean_variance_norm, "axes epsilon"},
      {"LRN", lower_lrn, "alpha beta bias size"},
  };
}

}  // namespace sporkle::model
