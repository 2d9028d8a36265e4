// The operators that select elements by their values.
#include "core/elements.hpp"
#include "onnx/operators/indexing.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/sorting.hpp"

namespace sporkle::model {
namespace {

Outputs lower_top_k(Builder& b, const Call& call) {
  const std::size_t axis = axis_of(call.integer("axis", -1), b.rank(call.input(0)));
  const std::size_t last = b.rank(call.input(0)) - 1;
  const Id x = move_axis(b, call.input(0), axis, last);
  Dims shape = b.shape(x);
  const Dim rows = extent_of(shape, 0, last);
  const Dim length = shape.back();
  const Dims k = call.required_sizes("k", 1);
  if (k.size() != 1 || guard_less(k[0], 0) || guard_less(length, k[0]))
    fail("its k must be one number from 0 to {}; got {}", length.hint(), format_dims(k));
  const bool descends = call.integer("largest", 1) != 0;
  const Id lines = b.reshape(x, {rows, length, 1});
  const Id order =
      sort_rows(b, lines, k[0], descends ? Direction::descending : Direction::ascending).order;
  const Id starts = b.map("multiply", {counting(b, rows, 0, 2), whole_number(b, length)});
  shape.back() = k[0];
  const auto in_place = [&](Id id) { return move_axis(b, b.reshape(id, shape), last, axis); };
  return {in_place(b.gather(flattened(b, lines), 0, order)),
          in_place(b.cast(b.map("subtract", {order, starts}), DType::int64))};
}

// The places keep the input's shape, which the coordinates need.
Outputs lower_non_zero(Builder& b, const Call& call) {
  const Partition found = partition_by(b, flattened(b, call.input(0)));
  return {b.reshape(found.places, b.shape(call.input(0))), found.count};
}

Outputs finish_non_zero(Builder& b, const Call& call) {
  const Id places = first_places(b, flattened(b, call.input(0)), call.input(1));
  return {coordinates_of(b, b.shape(call.input(0)), places)};
}

// The input, flat unless the node names an axis, and that axis.
std::pair<Id, std::size_t> selected_axis(Builder& b, const Call& call) {
  const Id x = call.input(0);
  if (!call.attribute<Shape>("axis")) return {flattened(b, x), 0};
  return {x, axis_of(call.integer("axis"), b.rank(x))};
}

// As in ONNX Runtime, what a condition has beyond the axis is ignored.
Outputs lower_compress(Builder& b, const Call& call) {
  const auto [x, axis] = selected_axis(b, call);
  const Id condition = call.input(1);
  if (b.rank(condition) != 1)
    fail("its condition must have one axis; got {}", format_dims(b.shape(condition)));
  const Partition found =
      partition_by(b, b.slice(condition, 0, 0, min(b.shape(condition)[0], b.shape(x)[axis])));
  return {x, found.places, found.count};
}

Outputs finish_compress(Builder& b, const Call& call) {
  const auto [x, axis] = selected_axis(b, call);
  return {pick(b, x, axis, first_places(b, call.input(1), call.input(2)))};
}

// Whether each row is the first, or differs from the one before it. All NaNs are equal.
Id starts_of_runs(Builder& b, Id rows) {
  const Dim count = b.shape(rows)[0];
  if (count == 0) return b.zeros({0});
  const Id earlier = b.slice(rows, 0, 0, count - 1);
  const Id later = b.slice(rows, 0, 1, count - 1);
  const auto equal = [&](Id left, Id right) {
    return b.map("equal", {left, right}, DType::boolean);
  };
  Id differs = b.map("choose", {equal(earlier, later), b.scalar(0), b.scalar(1)}, DType::float32);
  if (is_float(b.dtype(rows))) {
    const Id has_number = b.map("maximum", {equal(earlier, earlier), equal(later, later)});
    differs = b.map("choose", {has_number, differs, b.scalar(0)}, DType::float32);
  }
  const Id any = flattened(b, b.reduce(differs, {{1}, Reduce::Combining::largest}));
  return b.concat({b.expand(b.scalar(1), {1}), any}, 0);
}

Outputs lower_unique(Builder& b, const Call& call) {
  const auto [x, axis] = selected_axis(b, call);
  const Id items = move_axis(b, x, axis, 0);
  const Dim count = b.shape(x)[axis];
  const Dim width = extent_of(b.shape(items), 1, b.rank(x));
  const Id rows = width == 0 ? b.zeros({count, 1}) : b.reshape(items, {count, width});
  const Id lines = b.reshape(rows, {1, count, b.shape(rows)[1]});
  const Id order = flattened(b, sort_rows(b, lines, count, Direction::ascending).order);
  const Partition runs = partition_by(b, starts_of_runs(b, b.gather(rows, 0, order)));
  return {x, order, runs.places, runs.ranks, runs.count};
}

// The list that has each of the values at the place that a permutation gives it.
Id permuted(Builder& b, Id values, Id places) {
  const Dims shape = b.shape(values);
  const Id column = b.reshape(values, {shape[0], 1});
  return b.reshape(
      replace_rows(b, column, {.keys = places, .order = counting(b, shape[0])}, column), shape);
}

Outputs finish_unique(Builder& b, const Call& call) {
  const auto [x, axis] = selected_axis(b, call);
  const Id order = call.input(1);
  const Id starts = first_places(b, call.input(2), call.input(4));
  const Dim count = b.shape(starts)[0];
  const Id bounds = b.concat({starts, flattened(b, whole_number(b, b.shape(order)[0]))}, 0);
  Id counts = b.map("subtract", {b.slice(bounds, 0, 1, count), starts});
  Id firsts = b.gather(order, 0, starts);
  Id inverse = permuted(b, b.map("subtract", {call.input(3), whole_number(b, 1)}), order);
  if (call.integer("sorted", 1) == 0) {
    const Id lines = b.reshape(firsts, {1, count, 1});
    const Id by_first = flattened(b, sort_rows(b, lines, count, Direction::ascending).order);
    counts = b.gather(counts, 0, by_first);
    firsts = b.gather(firsts, 0, by_first);
    inverse = b.gather(permuted(b, counting(b, count), by_first), 0, inverse);
  }
  return {b.gather(x, axis, firsts), b.cast(firsts, DType::int64), b.cast(inverse, DType::int64),
          b.cast(counts, DType::int64)};
}

}  // namespace

Family selection_operators() {
  return {
      {.type = "TopK", .lower = lower_top_k, .attributes = "axis k largest sorted", .outputs = 2},
      {.type = "NonZero",
       .lower = lower_non_zero,
       .gives = Operator::Gives::stated,
       .finish = finish_non_zero,
       .interim = 2},
      {.type = "Compress",
       .lower = lower_compress,
       .attributes = "axis",
       .finish = finish_compress,
       .interim = 3},
      {.type = "Unique",
       .lower = lower_unique,
       .attributes = "axis sorted",
       .outputs = 4,
       .finish = finish_unique,
       .interim = 5},
  };
}

}  // namespace sporkle::model
