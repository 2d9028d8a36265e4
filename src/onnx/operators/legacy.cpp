// Operators that old files have, and that ONNX Runtime still runs: those that ONNX withdrew in
// opset 10, and those that ONNX Runtime had in its own domain before ONNX took them up.
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

Id times_attribute(Builder& b, const Call& call, Id x, std::string_view name) {
  return times_number(b, with_reals(b, x, "input"), call.real(name, 1));
}

// alpha * function(beta * x)
Operator::Lower between_scales(std::string_view function) {
  return [function](Builder& b, const Call& call) {
    const Id bent = b.map(function, {times_attribute(b, call, call.input(0), "beta")});
    return Outputs{times_attribute(b, call, bent, "alpha")};
  };
}

Outputs lower_legacy_affine(Builder& b, const Call& call) {
  return {
      plus(b, times_attribute(b, call, call.input(0), "alpha"), b.scalar(call.real("beta", 0)))};
}

Outputs lower_legacy_scale(Builder& b, const Call& call) {
  return {times_attribute(b, call, call.input(0), "scale")};
}

Outputs lower_image_scaler(Builder& b, const Call& call) {
  const Id x = times_attribute(b, call, with_rank(b, call.input(0), "input", 4), "scale");
  const auto bias = call.attribute<std::vector<float>>("bias");
  if (!bias) return {x};
  const Id list = with_shape(b, b.constant(Constant::of(*bias)), "bias", {b.shape(x)[1]});
  return {plus(b, x, b.reshape(list, {b.shape(x)[1], 1, 1}))};
}

// The border is left, top, right and bottom. The scale, if there is one, is the height and width.
Outputs lower_legacy_crop(Builder& b, const Call& call) {
  Id x = with_rank(b, call.input(0), "input", 4);
  const Dims border = dims_of(call.attribute<Shape>("border").value_or(Shape()));
  const std::optional<Shape> size = call.attribute<Shape>("scale");
  require_list("border", border, 4, 0);
  if (size) require_list("scale", dims_of(*size), 2, 0);
  for (const std::size_t axis : {2U, 3U}) {
    const Dim& start = border[3 - axis];
    const Dim room = b.shape(x)[axis] - start;
    const Dim kept = size ? (*size)[axis - 2] : room - border[5 - axis];
    if (guard_less(kept, 0) || guard_less(room, kept))
      fail("it crops more than an axis of {} has", b.shape(x)[axis].hint());
    x = b.slice(x, axis, start, kept);
  }
  return {x};
}

Outputs lower_expand_dims(Builder& b, const Call& call) {
  return apply(b, "Unsqueeze", {call.input(0), b.reshape(call.input(1), {1})});
}

Outputs lower_early_range(Builder& b, const Call& call) {
  const Id one = b.cast(b.scalar(1), b.dtype(call.input(0)));
  return apply(b, "Range", {call.input(0), call.input(1), call.optional_input(2).value_or(one)});
}

// The row of ONNX's operator, which is looked up only when a node is lowered.
Operator::Lower as_standard(std::string_view type) {
  return [type](Builder& b, const Call& call) { return find_operator(type)->lower(b, call); };
}

}  // namespace

Family legacy_operators() {
  const auto withdrawn = [](std::string_view type, const Operator::Lower& lower,
                            std::string_view attributes) {
    return Operator{.type = type, .lower = lower, .attributes = attributes, .last_opset = 9};
  };
  return {
      withdrawn("Affine", lower_legacy_affine, "alpha beta"),
      withdrawn("Crop", lower_legacy_crop, "border scale"),
      withdrawn("DynamicSlice", as_standard("Slice"), ""),
      withdrawn("ImageScaler", lower_image_scaler, "bias scale"),
      withdrawn("ParametricSoftplus", between_scales("softplus"), "alpha beta"),
      withdrawn("Scale", lower_legacy_scale, "scale"),
      withdrawn("ScaledTanh", between_scales("tanh"), "alpha beta"),
      {"com.microsoft.ExpandDims", lower_expand_dims, "", Operator::Gives::moved_input},
      {"com.microsoft.GatherND", as_standard("GatherND")},
      {"com.microsoft.GridSample", as_standard("GridSample"),
       "align_corners mode=bilinear|nearest|bicubic padding_mode=zeros|border|reflection"},
      {"com.microsoft.Range", lower_early_range, "", Operator::Gives::stated},
      {"com.microsoft.Trilu", as_standard("Trilu"), "upper"},
  };
}

}  // namespace sporkle::model
