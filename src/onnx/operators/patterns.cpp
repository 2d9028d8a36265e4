// The operators that choose each element by its place: diagonals, triangles and one-hot codes.
#include "onnx/operators/elementwise.hpp"
#include "onnx/operators/indexing.hpp"

namespace sporkle::model {
namespace {

// The column less the row, for each element of the last two axes.
Id diagonal_numbers(Builder& b, Id x) {
  const Dims shape = b.shape(x);
  if (shape.size() < 2) fail("it needs a matrix; got {}", format_dims(shape));
  return b.map("subtract", {b.iota(shape.back(), 1, 2), b.iota(shape.end()[-2], 0, 2)});
}

Outputs lower_eye_like(Builder& b, const Call& call) {
  const Id x = call.input(0);
  if (b.rank(x) != 2) fail("it needs one matrix; got {}", format_dims(b.shape(x)));
  return {b.map("equal", {diagonal_numbers(b, x), b.integer(call.integer("k", 0), DType::int32)},
                named_dtype(call, "dtype", b.dtype(x)))};
}

Outputs lower_trilu(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Id numbers = diagonal_numbers(b, x);
  const Id edge = call.optional_input(1) ? b.reshape(integer_input(b, call, 1), {})
                                         : b.integer(0, DType::int32);
  const Id is_kept = call.integer("upper", 1) != 0 ? compare(b, "at_most", edge, numbers)
                                                   : compare(b, "at_most", numbers, edge);
  return {where(b, is_kept, x, b.integer(0, b.dtype(x)))};
}

Outputs lower_one_hot(Builder& b, const Call& call) {
  const Id values = call.input(2);
  if (!guard_equal(product_of(b.shape(values)), 2))
    fail("its values must be two; got {}", format_dims(b.shape(values)));
  const Id given = b.reshape(call.input(1), {});
  const Dim depth = cast_element(b.elements(given).front(), DType::int64);
  if (!guard_within(depth, 1, INT32_MAX))
    fail("its depth must be from 1 to 2^31 - 1; got {}", depth.hint());

  Dims shape = b.shape(call.input(0));
  const std::size_t axis = axis_of(call.integer("axis", -1), shape.size() + 1);
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  Id index = b.cast(b.reshape(call.input(0), shape), DType::int64);
  index = where(b, compare(b, "less", index, b.integer(0)), b.map("add", {index, b.integer(depth)}),
                index);
  const auto value = [&](std::int64_t place) {
    return b.reshape(b.slice(b.reshape(values, {2}), 0, place, 1), {});
  };
  return {where(b, compare(b, "equal", index, counting(b, depth, axis, shape.size())), value(1),
                value(0))};
}

}  // namespace

Family patterns_operators() {
  using enum Operator::Gives;
  return {{"EyeLike", lower_eye_like, "dtype k", stated},
          {"Trilu", lower_trilu, "upper"},
          {"OneHot", lower_one_hot, "axis", stated}};
}

}  // namespace sporkle::model
