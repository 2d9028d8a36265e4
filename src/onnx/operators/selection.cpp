// The operators that select elements by their values.
#include "core/elements.hpp"
#include "onnx/operators/indexing.hpp"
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
  const Id starts = b.map("multiply", {counting(b, rows, 0, 2), index_scalar(b, length)});
  shape.back() = k[0];
  const auto in_place = [&](Id id) { return move_axis(b, b.reshape(id, shape), last, axis); };
  return {in_place(b.gather(flattened(b, lines), 0, order)),
          in_place(b.cast(b.map("subtract", {order, starts}), DType::int64))};
}

}  // namespace

Family selection_operators() {
  return {
      {.type = "TopK", .lower = lower_top_k, .attributes = "axis k largest sorted", .outputs = 2},
  };
}

}  // namespace sporkle::model
