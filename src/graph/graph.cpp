#include "graph/graph.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/ir/host.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "graph/symbols.hpp"

namespace sporkle::model {

Value Value::of(const Constant& constant) {
  return {dims_of(constant.shape()), constant.dtype(), constant};
}

Value Value::of(const Dims& words, const Shape& shape, DType dtype) {
  const auto array_of = [shape, dtype](const Shape& numbers) {
    Array array(shape, dtype);
    for (std::int64_t index = 0; const Word word : numbers) store_word(array, index++, word);
    return array;
  };
  if (are_constant(words)) return of(Constant(array_of(hints_of(words))));
  const auto make = [words, array_of](const SizeValues& sizes) {
    std::vector<Array> parts;
    parts.push_back(array_of(sizes(words)));
    return parts;
  };
  return {.shape = dims_of(shape),
          .dtype = dtype,
          .formula = {std::make_shared<const Formula::Make>(make)},
          .words = words};
}

builtin::Window Window::at(const SizeValues& sizes) const {
  return {sizes(input), sizes(output),     kernel,          stride,
          dilation,     sizes(pad_before), sizes(pad_after)};
}

Conv2dOptions Convolve::options() const {
  return {
      .stride = {y.stride, x.stride},
      .padding = {y.pad_before.hint(), x.pad_before.hint(), y.pad_after.hint(), x.pad_after.hint()},
      .dilation = {y.dilation, x.dilation},
      .groups = groups,
      .activation = activation};
}

Node map_node(std::string name, std::string_view function, const std::vector<Id>& arguments,
              Id output) {
  std::vector<Id> inputs;
  builtin::Chain::Link link{function, {}};
  for (const Id argument : arguments) {
    const auto index =
        static_cast<std::size_t>(std::ranges::find(inputs, argument) - inputs.begin());
    if (index == inputs.size()) inputs.push_back(argument);
    link.terms.push_back({false, index});
  }
  return {std::move(name), Map{{{std::move(link)}}}, std::move(inputs), {output}};
}

void require_within_limits(const Dims& shape) {
  const auto is_sound = [](const Dim& count) {
    return guard_equal(count, 0) ||
           guard_within(
               count, 1,
               Symbols::has_no_limit(count) ? std::int64_t{1} << 48 : compiler::ir::kMostElements);
  };
  if (shape.size() <= builtin::kMaxRank) element_count(hints_of(shape), "a tensor");
  if (shape.size() > builtin::kMaxRank || !std::ranges::all_of(shape, is_sound) ||
      !is_sound(product_of(shape))) {
    fail("a model's tensor may have at most {} axes and 2^31 - 1 elements; got {}",
         builtin::kMaxRank, format_dims(shape));
  }
}

Id Graph::add(Value value) {
  require_within_limits(value.shape);
  values.push_back(std::move(value));
  return values.size() - 1;
}

Id Graph::add_transient(Value value) {
  constexpr std::int64_t kMost = compiler::ir::kMostElements;
  if (value.shape.size() > builtin::kMaxRank ||
      element_count(hints_of(value.shape), "a tensor") <= kMost)
    return add(std::move(value));
  for (const Dim& extent : value.shape) require_within_limits({extent});
  guard_within(product_of(value.shape), kMost + 1, std::int64_t{1} << 48);
  values.push_back(std::move(value));
  return values.size() - 1;
}

void Graph::require_storable() const {
  for (const Node& node : nodes) {
    const Dims& shape = values[node.output()].shape;
    if (product_of(shape).hint() > compiler::ir::kMostElements)
      about(fmt::format("the node '{}'", node.name), [&] { require_within_limits(shape); });
  }
}

std::optional<float> Graph::scalar(Id id) const {
  const std::optional<Constant>& constant = values[id].constant;
  if (!constant || constant->size() != 1) return std::nullopt;
  return static_cast<float>(constant->at(0));
}

void Graph::sweep() {
  std::vector<bool> is_needed(values.size());
  for (const Port& output : outputs) is_needed[output.value] = true;
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](Id id) { return is_needed[id]; });
  };
  for (const Node& node : nodes | std::views::reverse) {
    if (is_dead(node)) continue;
    for (const Id input : node.inputs) is_needed[input] = true;
  }
  std::erase_if(nodes, is_dead);
  for (Id id = 0; id < values.size(); ++id) {
    if (!is_needed[id]) values[id].constant.reset();
  }
}

Uses::Uses(const Graph& graph) : producers_(graph.values.size()), readers_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const Id output : node.outputs) producers_[output] = &node;
    for (const Id input : node.inputs) ++readers_[input];
  }
  for (const Graph::Port& output : graph.outputs) ++readers_[output.value];
}

const Node* Uses::producer(Id id) const {
  return id < producers_.size() ? producers_[id] : nullptr;
}

}  // namespace sporkle::model
