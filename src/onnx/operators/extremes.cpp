// The operators that find where an axis has its largest or its least element.
#include <algorithm>

#include "core/elements.hpp"
#include "onnx/operators/elementwise.hpp"

namespace sporkle::model {
namespace {

// The places along an axis, in the dtype that is quickest to reduce and still holds them all.
Id places_along(Builder& b, Id x, std::size_t axis) {
  const Dim length = b.shape(x)[axis];
  const DType dtype = guard_less(length, 1 << 24) ? DType::float32 : DType::int32;
  return b.cast(b.iota(length, axis, b.rank(x)), dtype);
}

// It keeps the axis. As in NumPy, a NaN counts as the extreme.
Id place_of_extreme(Builder& b, Id x, std::size_t axis, Reduce::Combining extreme,
                    bool takes_last) {
  using enum Reduce::Combining;
  Id is_extreme = compare(b, "equal", x, b.reduce(x, {{axis}, extreme}));
  if (is_float(b.dtype(x)))
    is_extreme = compare(b, "maximum", is_extreme, compare(b, "differs", x, x));
  const Id places = places_along(b, x, axis);
  const Id candidates =
      where(b, is_extreme, places, b.number(takes_last ? 0 : INT32_MAX, b.dtype(places)));
  return b.reduce(candidates, {{axis}, takes_last ? largest : least});
}

Operator arg_extreme(std::string_view type, Reduce::Combining extreme) {
  const auto lower = [extreme](Builder& b, const Call& call) {
    const Id x = call.input(0);
    Dims shape = b.shape(x);
    const std::size_t axis = axis_of(call.integer("axis", 0), shape.size());
    if (std::exchange(shape[axis], 1) == 0 && product_of(shape) != 0)
      fail("an empty axis has no largest or least element");
    if (call.integer("keepdims", 1) == 0)
      shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
    const Id place =
        place_of_extreme(b, x, axis, extreme, call.integer("select_last_index", 0) != 0);
    return Outputs{b.reshape(b.cast(place, DType::int64), shape)};
  };
  return {type, lower, "axis keepdims select_last_index", Operator::Gives::stated};
}

Outputs lower_hardmax(Builder& b, const Call& call) {
  Id x = real_input(b, call);
  const Dims shape = b.shape(x);
  const bool flattens = call.opset < 13;
  std::size_t axis = axis_of(call.integer("axis", flattens ? 1 : -1), shape.size());
  if (flattens) {
    const auto cut = shape.begin() + static_cast<std::ptrdiff_t>(std::exchange(axis, 1));
    x = b.reshape(x, {product_of({shape.begin(), cut}), product_of({cut, shape.end()})});
  }
  const Id place = place_of_extreme(b, x, axis, Reduce::Combining::largest, false);
  return {b.reshape(b.map("equal", {places_along(b, x, axis), place}, b.dtype(x)), shape)};
}

}  // namespace

Family extremes_operators() {
  return {arg_extreme("ArgMax", Reduce::Combining::largest),
          arg_extreme("ArgMin", Reduce::Combining::least),
          {"Hardmax", lower_hardmax, "axis"}};
}

}  // namespace sporkle::model
