// NonMaxSuppression.
#include <cmath>
#include <limits>

#include "core/elements.hpp"
#include "onnx/operators/indexing.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/sorting.hpp"

namespace sporkle::model {
namespace {

// An input of one element, as a scalar. An empty one counts as absent.
std::optional<Id> optional_limit(Builder& b, const Call& call, std::size_t input) {
  const std::optional<Id> given = call.optional_input(input);
  if (!given || product_of(b.shape(*given)) == 0) return std::nullopt;
  return b.reshape(*given, {});
}

// Each row of the result lists the offsets in the scores of its chosen boxes, and then has -1.
Id choose_boxes(Builder& b, const Call& call, Id scores, const Dim& most) {
  constexpr std::int64_t kBlock = 32;  // As in kernels/suppress.f90.
  const Dims shape = b.shape(scores);
  const Dim rows = shape[0] * shape[1];
  const Dim& length = shape[2];
  const Id overlap = optional_limit(b, call, 3).value_or(b.scalar(0));
  if (const auto known = b.scalar_in(overlap);
      known && (*known < 0 || *known > 1 || std::isnan(*known)))
    fail("its iou_threshold must be from 0 to 1; got {}", *known);
  Id is_candidate = b.expand(whole_number(b, 1), shape);
  if (const std::optional<Id> least = optional_limit(b, call, 4)) {
    const Id passes = b.map("less", {*least, scores}, DType::boolean);
    is_candidate = b.cast(passes, DType::int32);
    scores = b.map("choose", {passes, scores, b.scalar(-std::numeric_limits<float>::infinity())},
                   DType::float32);
  }
  const Id none = b.expand(whole_number(b, -1), {rows, most});
  if (rows * most == 0) return none;
  const Id order =
      sort_rows(b, b.reshape(scores, {rows, length, 1}), length, Direction::descending).order;
  const Dim blocks = divide_up(length, kBlock);
  return b
      .launch({.kernel = "suppress",
               .scalars = {length, shape[1], rows, most, Dim(call.integer("center_point_box", 0)),
                           blocks},
               .updates = 1,
               .passes = blocks + 1,
               .trips = 3 * kBlock},
              {b.cast(call.input(0), DType::float32), is_candidate, order,
               b.cast(overlap, DType::float32), none},
              {{{rows, most}, DType::int32},
               {{rows, length}, DType::int32},
               {{rows, blocks}, DType::int32}})
      .front();
}

Outputs lower_suppression(Builder& b, const Call& call) {
  const Dims boxes = b.shape(call.input(0));
  const Dims shape = b.shape(call.input(1));
  if (shape.size() != 3 || !guard_equal(boxes, {shape[0], shape[2], 4})) {
    fail(
        "it needs boxes of [batches, boxes, 4] and scores of [batches, classes, boxes]; got {} and "
        "{}",
        format_dims(boxes), format_dims(shape));
  }
  const Dims limit = call.sizes("max_output_boxes_per_class", 2).value_or(Dims());
  if (limit.size() > 1) fail("its max_output_boxes_per_class must be one number");
  const Dim most = limit.empty() ? 0 : min(max(limit[0], 0), shape[2]);
  const Id chosen = flattened(b, choose_boxes(b, call, call.input(1), most));
  const Partition found = partition_by(b, b.map("add", {chosen, whole_number(b, 1)}));
  return {call.input(1), chosen, found.places, found.count};
}

Outputs finish_suppression(Builder& b, const Call& call) {
  const Id offsets = b.gather(call.input(1), 0, first_places(b, call.input(2), call.input(3)));
  return {b.transpose(coordinates_of(b, b.shape(call.input(0)), offsets), {1, 0})};
}

}  // namespace

Family suppression_operators() {
  return {{.type = "NonMaxSuppression",
           .lower = lower_suppression,
           .attributes = "center_point_box=0|1",
           .gives = Operator::Gives::stated,
           .finish = finish_suppression,
           .interim = 4}};
}

}  // namespace sporkle::model
