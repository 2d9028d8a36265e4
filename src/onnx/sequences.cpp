#include "onnx/sequences.hpp"

#include <algorithm>
#include <utility>

#include "core/elements.hpp"

namespace sporkle::model {
namespace {

constexpr std::int64_t kMostParts = 1 << 16;

Dim one_integer(Builder& b, Id id) {
  if (is_float(b.dtype(id))) fail("a position is an integer; got {}", to_string(b.dtype(id)));
  return b.elements(b.reshape(id, {})).front().word;
}

// A position that may count from the end. It may be one past the last, if the node `inserts`.
std::ptrdiff_t position_in(const SequenceCall& node, const std::vector<Id>& tensors,
                           std::size_t input, bool inserts = false) {
  const std::int64_t count = std::ssize(tensors);
  const std::optional<Id> given = node.call.optional_input(input);
  const std::int64_t position = given ? guard_value(one_integer(node.builder, *given)) : -1;
  return static_cast<std::ptrdiff_t>(
      place_in_sequence(position, tensors.size(), inserts ? count : count - 1));
}

Dims without_axis(Dims shape, std::size_t axis) {
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  return shape;
}

Dims with_axis(Dims shape, std::int64_t axis, const Dim& extent) {
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis_of(axis, shape.size() + 1)),
               extent);
  return shape;
}

Item join_tensors(Builder& b, std::vector<Id> tensors, std::int64_t axis, bool adds_axis) {
  for (Id& tensor : tensors) {
    if (b.dtype(tensor) != b.dtype(tensors.front())) fail("a sequence's tensors have one dtype");
    if (adds_axis) tensor = b.reshape(tensor, with_axis(b.shape(tensor), axis, 1));
  }
  return Item::of(b.concat(tensors, axis_of(axis, b.rank(tensors.front()))));
}

Item sequence_empty(const SequenceCall& /*node*/) {
  return {Holds::sequence};
}

Item sequence_construct(const SequenceCall& node) {
  return {Holds::sequence, node.call.inputs()};
}

Item sequence_insert(const SequenceCall& node) {
  const Id tensor = node.call.input(1);
  if (!node.call.optional_input(2)) {
    Item longer = node.closed(0);
    longer.tensors.push_back(tensor);
    return longer;
  }
  std::vector<Id> tensors = node.opened(0);
  tensors.insert(tensors.begin() + position_in(node, tensors, 2, true), tensor);
  return {Holds::sequence, std::move(tensors)};
}

Item sequence_erase(const SequenceCall& node) {
  std::vector<Id> tensors = node.opened(0);
  tensors.erase(tensors.begin() + position_in(node, tensors, 1));
  return {Holds::sequence, std::move(tensors)};
}

// The host picks at a position that varies, so that a loop over a sequence is lowered once.
Item sequence_at(const SequenceCall& node) {
  const Dim position = one_integer(node.builder, node.call.input(1));
  if (const Item& sequence = node.closed(0);
      node.environment.is_closed(sequence) && !position.is_constant()) {
    return {.holds = Holds::tensor,
            .picked = Segment::Picked{engaged(sequence.prefix), position, node.name}};
  }
  const std::vector<Id> tensors = node.opened(0);
  return Item::of(tensors.begin()[position_in(node, tensors, 1)]);
}

Item sequence_length(const SequenceCall& node) {
  return Item::of(node.builder.integers({std::ssize(node.opened(0))}, {}));
}

Item concat_from_sequence(const SequenceCall& node) {
  const std::vector<Id> tensors = node.opened(0);
  if (tensors.empty()) fail("its sequence is empty");
  return join_tensors(node.builder, tensors, node.call.integer("axis"),
                      node.call.integer("new_axis", 0) != 0);
}

// Those of a list, or else parts of one length, of which the last may be shorter.
Dims part_lengths(const SequenceCall& node, const Dim& whole) {
  const std::optional<Id> split = node.call.optional_input(1);
  if (split && node.builder.rank(*split) > 0) return node.call.required_sizes("split", 1);
  const Dim each = split ? one_integer(node.builder, *split) : 1;
  require_list("split", {each}, 1, 1);
  const std::int64_t count = guard_value(divide_up(whole, each));
  if (count > kMostParts) fail("it may give at most {} tensors; got {}", kMostParts, count);
  Dims lengths(static_cast<std::size_t>(count), each);
  if (count > 0) lengths.back() = whole - (each * (count - 1));
  return lengths;
}

Item split_to_sequence(const SequenceCall& node) {
  Builder& b = node.builder;
  const Id x = node.call.input(0);
  const std::size_t axis = axis_of(node.call.integer("axis", 0), b.rank(x));
  const Dim whole = b.shape(x)[axis];
  const Dims lengths = part_lengths(node, whole);
  require_list("split", lengths, lengths.size(), 0);
  Dim start = 0;
  for (const Dim& length : lengths) start = start + length;
  if (!guard_equal(start, whole))
    fail("its parts have {} elements, and its axis has {}", start.hint(), whole.hint());
  const bool drops_axis = !node.call.optional_input(1) && node.call.integer("keepdims", 1) == 0;
  Item parts{Holds::sequence};
  start = 0;
  for (const Dim& length : lengths) {
    const Id part = b.slice(x, axis, std::exchange(start, start + length), length);
    parts.tensors.push_back(drops_axis ? b.reshape(part, without_axis(b.shape(x), axis)) : part);
  }
  return parts;
}

Item optional_of(const SequenceCall& node) {
  return node.inputs.empty() ? Item() : node.inputs.front();
}

Item optional_get_element(const SequenceCall& node) {
  Item element = optional_of(node);
  if (element.holds == Holds::nothing) fail("its optional is empty");
  return element;
}

Item optional_has_element(const SequenceCall& node) {
  const Id truth = node.builder.integers({optional_of(node).holds != Holds::nothing ? 1 : 0}, {});
  return Item::of(node.builder.cast(truth, DType::boolean));
}

// Joins a loop's results along a new axis. With none, it has a shape and its second input's dtype.
Item stack_iterations(const SequenceCall& node) {
  std::vector<Id> tensors = node.opened(0);
  const std::int64_t axis = node.call.integer("axis");
  if (tensors.empty()) {
    const Dims each = dims_of(node.call.attribute<Shape>("shape").value_or(Shape()));
    return Item::of(node.builder.expand(node.call.input(1), with_axis(each, axis, 0)));
  }
  if (node.call.integer("reverses") != 0) std::ranges::reverse(tensors);
  return join_tensors(node.builder, std::move(tensors), axis, true);
}

Item scan_length(const SequenceCall& node) {
  const Dims shape = node.builder.shape(node.call.input(0));
  return Item::of(
      node.builder.integers({shape[axis_of(node.call.integer("axis"), shape.size())]}, {}));
}

// Takes a tensor, the iteration's number and the count of iterations.
Item scan_slice(const SequenceCall& node) {
  Builder& b = node.builder;
  const Id x = node.call.input(0);
  const std::size_t axis = axis_of(node.call.integer("axis"), b.rank(x));
  const Dim iteration = one_integer(b, node.call.input(1));
  const Dim length = b.shape(x)[axis];
  if (const Dim iterations = one_integer(b, node.call.input(2)); !guard_equal(iterations, length))
    fail("its inputs must have one length; got {} and {}", iterations.hint(), length.hint());
  guard_within(iteration, 0, INT32_MAX);
  const Dim start = node.call.integer("reverses") != 0 ? length - 1 - iteration : iteration;
  return Item::of(b.reshape(b.slice(x, axis, start, 1), without_axis(b.shape(x), axis)));
}

Item map_length(const SequenceCall& node) {
  const std::size_t length = node.opened(0).size();
  for (const Item& input : node.inputs) {
    if (input.holds == Holds::sequence && node.environment.open(input).size() != length)
      fail("its sequences must have one length");
  }
  return sequence_length(node);
}

// Each iteration gets one tensor of a sequence, and the whole of anything else.
Item map_argument(const SequenceCall& node) {
  return node.inputs.front().holds == Holds::sequence ? sequence_at(node) : node.inputs.front();
}

}  // namespace

const Item& SequenceCall::closed(std::size_t input) const {
  if (input >= inputs.size() || inputs[input].holds != Holds::sequence)
    fail("its input {} must be a sequence", input + 1);
  return inputs[input];
}

const SequenceOperator* find_sequence_operator(std::string_view type) {
  static constexpr SequenceOperator kOperators[] = {
      {"SequenceEmpty", sequence_empty, "dtype"},
      {"SequenceConstruct", sequence_construct},
      {"SequenceInsert", sequence_insert},
      {"SequenceErase", sequence_erase},
      {"SequenceAt", sequence_at},
      {"SequenceLength", sequence_length},
      {"ConcatFromSequence", concat_from_sequence, "axis new_axis"},
      {"SplitToSequence", split_to_sequence, "axis keepdims"},
      {"Optional", optional_of},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement", optional_has_element},
      {.type = "stacking", .lower = stack_iterations, .is_internal = true},
      {.type = "scan length", .lower = scan_length, .is_internal = true},
      {.type = "scan slice", .lower = scan_slice, .is_internal = true},
      {.type = "map length", .lower = map_length, .is_internal = true},
      {.type = "map argument", .lower = map_argument, .is_internal = true}};
  const auto* const found = std::ranges::find(kOperators, type, &SequenceOperator::type);
  return found != std::end(kOperators) ? found : nullptr;
}

}  // namespace sporkle::model
