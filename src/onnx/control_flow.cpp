// The part of Assembler that writes If, Loop, Scan and SequenceMap as branches and jumps.
#include <algorithm>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "onnx/assembler.hpp"

namespace sporkle::model {
namespace {

template <class... Arguments>
[[noreturn]] void refuse_node(const onnx::Node& node, fmt::format_string<Arguments...> format,
                              Arguments&&... arguments) {
  fail("the {} node '{}': {}", node.type, node.name,
       fmt::format(format, std::forward<Arguments>(arguments)...));
}

const onnx::Region& subgraph_of(const onnx::Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  const auto* const region = found != node.attributes.end()
                                 ? std::get_if<std::shared_ptr<const onnx::Region>>(&found->second)
                                 : nullptr;
  if (region == nullptr) refuse_node(node, "its {} is missing", name);
  return **region;
}

// One of a list of integers, all of which are zero if there is no list.
std::int64_t entry_of(const onnx::Node& node, const onnx::Attributes& attributes,
                      std::string_view name, std::size_t index) {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return 0;
  const auto* const list = std::get_if<Shape>(&found->second);
  if (list == nullptr || index >= list->size())
    refuse_node(node, "its {} must have at least {} integers", name, index + 1);
  return (*list)[index];
}

template <class T>
std::vector<T> part_of(const std::vector<T>& all, std::size_t first, std::size_t end = SIZE_MAX) {
  const auto place = [&](std::size_t index) {
    return all.begin() + static_cast<std::ptrdiff_t>(std::min(index, all.size()));
  };
  return {place(first), place(end)};
}

Registers joined(Registers first, const Registers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Constant scalar_constant(std::int64_t value, DType dtype) {
  return Constant(converted(ArrayView(&value, DType::int64, {}), dtype));
}

// An instruction that is part of the node, and has none of its attributes.
Instruction step_of(const onnx::Node& node, Instruction::Kind kind, Registers inputs,
                    Registers outputs = {}) {
  Instruction step{kind, {}, std::move(inputs), std::move(outputs)};
  step.node.name = node.name;
  step.node.type = node.type;
  return step;
}

}  // namespace

Registers Assembler::add_subgraph(const Site& site, std::string_view attribute,
                                  const Registers& arguments) {
  const onnx::Region& body = subgraph_of(site.node, attribute);
  if (body.inputs.size() != arguments.size()) {
    refuse_node(site.node, "its {} must have {} inputs; got {}", attribute, arguments.size(),
                body.inputs.size());
  }
  return add_region(
      body, body.outputs, arguments,
      {.outer = &site.scope, .arguments = site.scope.arguments, .path = site.scope.path});
}

Registers Assembler::add_if(const Site& site) {
  using enum Instruction::Kind;
  const onnx::Node& node = site.node;
  refusals_.check_attributes(node, "then_branch else_branch");
  if (site.inputs.size() != 1) refuse_node(node, "it takes one input; got {}", site.inputs.size());
  const std::size_t test = emit(step_of(node, branch, site.inputs));
  const Registers if_true = add_subgraph(site, "then_branch", {});
  Registers results = add_variables(if_true.size());
  emit(step_of(node, move, if_true, results));
  const std::size_t skip = emit(step_of(node, jump, {}));

  network_.instructions[test].target = network_.instructions.size();
  const Registers if_false = add_subgraph(site, "else_branch", {});
  if (if_false.size() != if_true.size())
    refuse_node(node, "its branches have {} and {} outputs", if_true.size(), if_false.size());
  emit(step_of(node, move, if_false, results));
  network_.instructions[skip].target = network_.instructions.size();
  return results;
}

Assembler::Iteration Assembler::repeat(const Site& site, const Loop& loop) {
  using enum Instruction::Kind;
  const onnx::Node& node = site.node;
  Registers initial{
      add_constant(scalar_constant(0, DType::int64)),
      loop.condition ? *loop.condition : add_constant(scalar_constant(1, DType::boolean))};
  initial = joined(std::move(initial), loop.initial);
  const std::size_t first_collected = initial.size();
  for (std::size_t index = 0; index < loop.collected; ++index)
    initial.emplace_back(compute(site, "SequenceEmpty", {}));
  const Register number = network_.variables.size();
  const Register condition = number + 1;
  const Registers state = add_variables(initial.size());
  for (Register each = number; each < network_.variables.size(); ++each)
    network_.variables[each].is_carried = true;
  emit(step_of(node, move, initial, state));
  Iteration last{part_of(state, 2, first_collected), part_of(state, first_collected)};

  const std::size_t top = network_.instructions.size();
  std::vector exits{emit(step_of(node, branch, {condition}))};
  if (loop.iterations)
    exits.push_back(
        emit(step_of(node, branch, {compute(site, "Less", {number, loop.iterations})})));
  const Iteration iteration = loop.body(number, condition, last.carried);
  if (iteration.carried.size() != last.carried.size() ||
      iteration.collected.size() != loop.collected)
    refuse_node(node, "its body has too few outputs");
  Registers next{compute(site, "Add", {number, add_constant(scalar_constant(1, DType::int64))}),
                 iteration.goes_on.value_or(condition)};
  next = joined(std::move(next), iteration.carried);
  for (std::size_t index = 0; index < loop.collected; ++index)
    next.emplace_back(
        compute(site, "SequenceInsert", {last.collected[index], iteration.collected[index]}));
  emit(step_of(node, move, next, state));
  network_.instructions[emit(step_of(node, jump, {}))].target = top;
  for (const std::size_t exit : exits)
    network_.instructions[exit].target = network_.instructions.size();
  return last;
}

// With no iteration, only the declaration says what each would have given.
Register Assembler::stack(const Site& site, std::optional<Register> sequence,
                          const ModelPort& declared, std::int64_t axis, bool reverses) {
  Shape shape = declared.shape.value_or(Shape());
  std::ranges::replace(shape, ModelPort::kFree, 0);
  const Register like = add_constant(scalar_constant(0, declared.dtype));
  return compute(site, "stacking", {sequence, like},
                 {{"axis", Shape{axis}}, {"reverses", Shape{reverses ? 1 : 0}}, {"shape", shape}});
}

Registers Assembler::add_loop(const Site& site) {
  const onnx::Node& node = site.node;
  refusals_.check_attributes(node, "body");
  Registers inputs = site.inputs;
  inputs.resize(std::max<std::size_t>(inputs.size(), 2));
  const std::size_t first_stacked = inputs.size() - 1;  // Among the body's outputs.
  const std::vector<ModelPort> stacked = part_of(subgraph_of(node, "body").outputs, first_stacked);
  // The body may take its number and its condition as scalars, or as lists of one.
  const auto as_declared = [&](std::size_t input, Register value) {
    const std::vector<ModelPort>& declared = subgraph_of(node, "body").inputs;
    const std::optional<Shape> shape =
        input < declared.size() ? declared[input].shape : std::nullopt;
    if (!shape) return value;
    return compute(site, "Reshape", {value, add_constant(Constant::of(Shape(shape->size(), 1)))});
  };
  const auto body = [&](Register number, Register condition, const Registers& carried) {
    const Registers all = add_subgraph(
        site, "body", joined({as_declared(0, number), as_declared(1, condition)}, carried));
    if (all.empty()) refuse_node(node, "its body has no outputs");
    return Iteration{part_of(all, 1, first_stacked), part_of(all, first_stacked), all.front()};
  };
  Iteration last = repeat(site, {.iterations = inputs[0],
                                 .condition = inputs[1],
                                 .initial = part_of(inputs, 2),
                                 .collected = stacked.size(),
                                 .body = body});
  for (std::size_t index = 0; index < stacked.size(); ++index)
    last.carried.emplace_back(stack(site, last.collected[index], stacked[index], 0, false));
  return last.carried;
}

// `how` has the axes and the directions. `body` takes the states and a slice of each input, and
// gives the states and what is stacked.
Registers Assembler::scan(const Site& site, const Registers& states, const Registers& inputs,
                          const onnx::Attributes& how, const std::vector<ModelPort>& stacked,
                          const std::function<Registers(const Registers&)>& body) {
  const auto entry = [&](std::string_view name, std::size_t index) {
    return entry_of(site.node, how, name, index);
  };
  const Register length = compute(site, "scan length", {inputs.front()},
                                  {{"axis", Shape{entry("scan_input_axes", 0)}}});
  const auto iteration = [&](Register number, Register /*condition*/, const Registers& carried) {
    Registers arguments = carried;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      arguments.emplace_back(compute(site, "scan slice", {inputs[index], number, length},
                                     {{"axis", Shape{entry("scan_input_axes", index)}},
                                      {"reverses", Shape{entry("scan_input_directions", index)}}}));
    }
    const Registers all = body(arguments);
    return Iteration{part_of(all, 0, states.size()), part_of(all, states.size())};
  };
  Iteration last = repeat(site, {.iterations = length,
                                 .condition = {},
                                 .initial = states,
                                 .collected = stacked.size(),
                                 .body = iteration});
  for (std::size_t index = 0; index < stacked.size(); ++index) {
    last.carried.emplace_back(stack(site, last.collected[index], stacked[index],
                                    entry("scan_output_axes", index),
                                    entry("scan_output_directions", index) != 0));
  }
  return last.carried;
}

// Before opset 9 every value has a batch axis in front, over which a second scan runs.
Registers Assembler::add_scan(const Site& site) {
  const onnx::Node& node = site.node;
  const bool has_batches = network_.opset < 9;
  refusals_.check_attributes(node, has_batches ? "body directions num_scan_inputs"
                                               : "body num_scan_inputs scan_input_axes "
                                                 "scan_input_directions scan_output_axes "
                                                 "scan_output_directions");
  const Registers inputs = part_of(site.inputs, has_batches ? 1 : 0);
  const std::int64_t scanned = entry_of(node, node.attributes, "num_scan_inputs", 0);
  if (scanned < 1 || scanned > std::ssize(inputs))
    refuse_node(node, "its num_scan_inputs must be from 1 to {}; got {}", inputs.size(), scanned);
  const std::size_t states = inputs.size() - static_cast<std::size_t>(scanned);
  const std::vector<ModelPort>& outputs = subgraph_of(node, "body").outputs;
  onnx::Attributes how = node.attributes;
  if (how.contains("directions")) how.emplace("scan_input_directions", how.at("directions"));

  const auto scan_one = [&](const Registers& all) {
    return scan(site, part_of(all, 0, states), part_of(all, states), how, part_of(outputs, states),
                [&](const Registers& arguments) { return add_subgraph(site, "body", arguments); });
  };
  if (!has_batches) return scan_one(inputs);
  if (site.inputs.front()) refusals_.add("Scan with sequence_lens", node.name);
  return scan(site, {}, inputs, {}, outputs, scan_one);
}

Registers Assembler::add_sequence_map(const Site& site) {
  refusals_.check_attributes(site.node, "body");
  const Register length = compute(site, "map length", site.inputs);
  const auto body = [&](Register number, Register /*condition*/, const Registers& /*carried*/) {
    Registers arguments;
    for (const std::optional<Register>& input : site.inputs)
      arguments.emplace_back(compute(site, "map argument", {input, number}));
    return Iteration{{}, add_subgraph(site, "body", arguments)};
  };
  return repeat(site, {.iterations = length,
                       .condition = {},
                       .initial = {},
                       .collected = subgraph_of(site.node, "body").outputs.size(),
                       .body = body})
      .collected;
}

}  // namespace sporkle::model
