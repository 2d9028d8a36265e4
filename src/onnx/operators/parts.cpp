#include "onnx/operators/parts.hpp"

#include <algorithm>
#include <utility>

#include "core/elements.hpp"

namespace sporkle::model {

Id with_shape(const Builder& b, Id x, std::string_view name, const Dims& shape) {
  if (!guard_equal(b.shape(x), shape))
    fail("its {} must be {}; got {}", name, format_dims(shape), format_dims(b.shape(x)));
  return x;
}

Id with_rank(const Builder& b, Id x, std::string_view name, std::size_t rank) {
  if (b.rank(x) != rank)
    fail("its {} must have {} axes; got {}", name, rank, format_dims(b.shape(x)));
  return x;
}

Id with_reals(const Builder& b, Id x, std::string_view name) {
  if (!is_float(b.dtype(x))) fail("its {} must be real; got {}", name, to_string(b.dtype(x)));
  return x;
}

Id with_integers(const Builder& b, Id x, std::string_view name) {
  if (is_float(b.dtype(x)) || b.dtype(x) == DType::boolean)
    fail("its {} must be integers; got {}", name, to_string(b.dtype(x)));
  return x;
}

Id within_shape(const Builder& b, Id x, std::string_view name, const Dims& shape) {
  const Dims own = b.shape(x);
  const auto fits = [](const Dim& extent, const Dim& whole) {
    return extent == 1 || guard_equal(extent, whole) || guard_equal(extent, 1);
  };
  if (own.size() > shape.size() || !std::equal(own.rbegin(), own.rend(), shape.rbegin(), fits))
    fail("its {} must be broadcast to {}; got {}", name, format_dims(shape), format_dims(own));
  return x;
}

std::int64_t positive_attribute(const Call& call, std::string_view name) {
  const std::int64_t value = call.integer(name);
  if (value < 1) fail("its {} must be positive; got {}", name, value);
  return value;
}

void refuse_input(const Call& call, std::size_t input, std::string_view name) {
  if (call.optional_input(input)) fail("Sporkle does not support its input {}", name);
}

onnx::Attributes window_attributes(const Call& call) {
  onnx::Attributes attributes{{"auto_pad", call.text("auto_pad", "NOTSET")}};
  for (const char* const name : {"ceil_mode", "count_include_pad", "dilations", "group",
                                 "kernel_shape", "pads", "strides"}) {
    if (std::optional<Shape> values = call.attribute<Shape>(name))
      attributes.emplace(name, std::move(*values));
  }
  return attributes;
}

Id whole_number(Builder& b, const Dim& value) {
  return b.integer(value, DType::int32);
}

// A gather counts a negative index from the end, so those are moved past the start.
Id checked_below(Builder& b, Id integers, const Dim& count) {
  const Id wide = b.cast(integers, DType::int64);
  const Id is_negative = b.map("less", {wide, b.integers({0}, {})}, DType::boolean);
  const Id outside = b.map("minimum", {wide, b.integers({-1 - count}, {})});
  return b.gather(b.iota(count), 0, b.map("choose", {is_negative, outside, wide}, DType::int64));
}

Id plus(Builder& b, Id x, std::optional<Id> addend) {
  return addend ? b.map("add", {x, *addend}) : x;
}

Id times_number(Builder& b, Id x, float factor) {
  return factor == 1 ? x : b.map("multiply", {x, b.scalar(factor)});
}

Id matrix_product(Builder& b, Id left, Id right) {
  return apply(b, "MatMul", {left, right}).front();
}

Id transposed_matrices(Builder& b, Id x) {
  Axes order = axes_from(0, b.rank(x));
  if (order.size() >= 2) std::swap(order[order.size() - 2], order.back());
  return b.transpose(x, order);
}

Id lengthened(Builder& b, Id x, std::size_t axis, const Dim& length, float fill) {
  Dims rest = b.shape(x);
  if (guard_equal(rest[axis], length)) return x;
  rest[axis] = length - rest[axis];
  return b.concat({x, b.expand(b.cast(b.scalar(fill), b.dtype(x)), rest)}, axis);
}

Id split_axis(Builder& b, Id x, std::size_t axis, const Dim& outer, const Dim& inner) {
  Dims shape = b.shape(x);
  shape[axis] = inner;
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), outer);
  return b.reshape(lengthened(b, x, axis, outer * inner), shape);
}

Id join_with_next(Builder& b, Id x, std::size_t axis) {
  Dims shape = b.shape(x);
  shape[axis + 1] = shape[axis] * shape[axis + 1];
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  return b.reshape(x, shape);
}

Id with_channels_first(Builder& b, Id x, bool are_last, const std::function<Id(Id)>& body) {
  if (b.rank(x) < 3) fail("its input must be an image; got {}", format_dims(b.shape(x)));
  if (!are_last) return body(x);
  Axes first = axes_from(0, b.rank(x));
  Axes last = first;
  std::rotate(first.begin() + 1, first.end() - 1, first.end());
  std::rotate(last.begin() + 1, last.begin() + 2, last.end());
  return b.transpose(body(b.transpose(x, first)), last);
}

}  // namespace sporkle::model
