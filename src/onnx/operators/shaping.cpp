// The operators that keep the elements in their order.
#include <algorithm>

#include "core/shape.hpp"
#include "onnx/operators/elementwise.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

Outputs lower_reshape(Builder& b, const Call& call) {
  const Dims old = b.shape(call.input(0));
  const Dims given = call.required_sizes("shape", 1);
  Dims shape = given;
  for (std::size_t axis = 0; call.integer("allowzero", 0) == 0 && axis < shape.size(); ++axis) {
    if (guard_equal(shape[axis], 0))
      shape[axis] = old[axis_of(static_cast<std::int64_t>(axis), old.size())];
  }
  const auto is_open = [](const Dim& extent) { return guard_equal(extent, -1); };
  if (const auto open = std::ranges::find_if(shape, is_open); open != shape.end()) {
    *open = 1;
    const std::int64_t rest = element_count(hints_of(shape), "the new shape");
    if (rest == 0 || product_of(old).hint() % rest != 0)
      fail("{} cannot be reshaped to {}", format_dims(old), format_dims(given));
    *open = product_of(old) / product_of(shape);
  }
  return {b.reshape(call.input(0), shape)};
}

Outputs lower_flatten(Builder& b, const Call& call) {
  const Dims shape = b.shape(call.input(0));
  const std::int64_t axis = call.integer("axis", 1);
  const auto cut = axis == std::ssize(shape)
                       ? shape.end()
                       : shape.begin() + static_cast<std::ptrdiff_t>(axis_of(axis, shape.size()));
  return {
      b.reshape(call.input(0), {product_of({shape.begin(), cut}), product_of({cut, shape.end()})})};
}

Outputs lower_squeeze(Builder& b, const Call& call) {
  const Dims old = b.shape(call.input(0));
  const std::optional<Shape> given = call.integers("axes", 1);
  const Axes axes = axes_of(given.value_or(Shape()), old.size());
  Dims shape;
  for (std::size_t axis = 0; axis < old.size(); ++axis) {
    if (axes.empty() ? !guard_equal(old[axis], 1) : std::ranges::count(axes, axis) == 0)
      shape.push_back(old[axis]);
  }
  return {b.reshape(call.input(0), shape)};
}

Outputs lower_unsqueeze(Builder& b, const Call& call) {
  Dims shape = b.shape(call.input(0));
  const Shape given = guard_values(call.required_sizes("axes", 1));
  if (given.size() > builtin::kMaxRank) fail("it adds {} axes, which is too many", given.size());
  Axes axes = axes_of(given, shape.size() + given.size());
  std::ranges::sort(axes);
  for (const std::size_t axis : axes)
    shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  return {b.reshape(call.input(0), shape)};
}

Outputs lower_identity(Builder& /*b*/, const Call& call) {
  return {call.input(0)};
}

Outputs lower_cast(Builder& b, const Call& call) {
  if (onnx::find_narrow_type(call.integer("to")) != nullptr)
    return {cast_to_codes(b, call.input(0), engaged(CodeType::named_in(call, "to")))};
  return {b.cast(call.input(0), named_dtype(call, "to"), true)};
}

Outputs lower_bit_cast(Builder& b, const Call& call) {
  return {b.bit_cast(call.input(0), named_dtype(call, "to"))};
}

// A type of under 8 bits is named in an attribute, since its values have a wider dtype.
Outputs lower_cast_like(Builder& b, const Call& call) {
  const DType dtype = b.dtype(call.input(1));
  if (call.attribute<Shape>("to")) return lower_cast(b, call);
  return {b.cast(call.input(0), dtype, true)};
}

}  // namespace

Family shaping_operators() {
  using enum Operator::Gives;
  return {
      {"Reshape", lower_reshape, "allowzero", moved_input},
      {"Flatten", lower_flatten, "axis", moved_input},
      {"Squeeze", lower_squeeze, "axes", moved_input},
      {"Unsqueeze", lower_unsqueeze, "axes", moved_input},
      {"Identity", lower_identity, "", moved_input},
      {"Cast", lower_cast, "to saturate round_mode", stated},
      {"BitCast", lower_bit_cast, "to", stated},
      {"CastLike", lower_cast_like, "saturate round_mode to", second_input},
  };
}

}  // namespace sporkle::model
