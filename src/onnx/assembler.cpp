#include "onnx/assembler.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/interrupt.hpp"
#include "core/math.hpp"
#include "onnx/operators/operator.hpp"
#include "onnx/order.hpp"
#include "onnx/sequences.hpp"

namespace sporkle::model {
namespace {

// Functions that call one another can make a small file into a network of any size.
constexpr std::size_t kMostExpandedBytes = 256 * kMiB;

// About what a copy of it takes.
std::size_t weight_of(const onnx::Node& node) {
  constexpr std::size_t kEach = 128;
  std::size_t bytes = (4 * kEach) + node.name.size() + node.type.size();
  for (const auto* const names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) bytes += kEach + name.size();
  }
  const auto weigh = [&]<class T>(const T& value) {
    if constexpr (std::ranges::range<T>) bytes += value.size() * sizeof(value[0]);
    if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      for (const std::string& text : value) bytes += text.size();
    }
  };
  for (const auto& [name, attribute] : node.attributes) {
    bytes += kEach + name.size();
    std::visit(weigh, attribute);
  }
  return bytes;
}

// One that refers to what the caller does not give is left out.
onnx::Attributes resolved(const onnx::Attributes& attributes, const onnx::Attributes* arguments) {
  onnx::Attributes all;
  for (const auto& [name, value] : attributes) {
    const auto* const reference = std::get_if<onnx::Reference>(&value);
    if (reference == nullptr) {
      all.emplace(name, value);
    } else if (arguments != nullptr && arguments->contains(reference->name)) {
      all.emplace(name, arguments->at(reference->name));
    }
  }
  return all;
}

}  // namespace

void Assembler::run() {
  network_.variables.resize(network_.inputs.size() + 1);
  network_.variables[network_.call_number()].end = SIZE_MAX;
  Registers inputs;
  for (const ModelPort& input : network_.inputs) {
    if (const auto found = document_.foreign.find(input.name); found != document_.foreign.end())
      lacking_[inputs.size()] = {"a value that is " + found->second.type, input.name};
    inputs.emplace_back(inputs.size());
  }
  const Registers results = add_region(document_, network_.outputs, inputs, {});
  for (const ModelPort& output : network_.outputs) {
    if (const auto found = document_.foreign.find(output.name); found != document_.foreign.end())
      refusals_.add("a value that is " + found->second.type, output.name);
  }
  emit({.kind = Instruction::Kind::give, .node = {}, .inputs = results});
  network_.lacks = refusals_.lines();
}

Registers Assembler::add_region(const onnx::Region& region, const std::vector<ModelPort>& outputs,
                                const Registers& arguments, Scope scope) {
  if (depth_++ > onnx::kMostNesting)
    fail("its subgraphs and functions are nested more than {} deep", onnx::kMostNesting);
  for (std::size_t index = 0; const ModelPort& input : region.inputs)
    scope.names[input.name] = index < arguments.size() ? arguments[index++] : std::nullopt;
  for (const auto& [name, values] : region.initializers) scope.names[name] = add_constant(values);
  note_narrow_types(region, scope);
  // A subgraph need not declare its ports' types, so only its initializers count.
  for (const auto& [name, foreign] : region.foreign) {
    const bool is_port = scope.names.contains(name) ||
                         std::ranges::count(region.outputs, name, &ModelPort::name) > 0;
    if (is_port) continue;
    scope.names[name] = network_.variables.size();
    lacking_[network_.variables.size()] = {"a value that is " + foreign.type, name};
    add_variables(1);
  }
  if (!scope.path.empty()) expanded_bytes_ += (scope.names.size() + region.nodes.size() + 1) * 128;

  for (const onnx::Node* const node : needed_nodes(region, outputs)) assign_outputs(*node, scope);
  Registers results;
  for (const ModelPort& output : outputs) {
    results.push_back(look_up(scope, output.name, "the graph's output"));
    if (const auto* const type = narrow_types_[results.back()];
        type != nullptr && scope.outer != nullptr)
      refusals_.add(fmt::format("a subgraph that gives {}", type->name), output.name);
  }
  --depth_;
  return results;
}

void Assembler::assign_outputs(const onnx::Node& node, Scope& scope) {
  poll_for_interrupt();
  Site site{node, {}, scope};
  site.node.name = scope.path + node.name;
  site.node.attributes = resolved(node.attributes, scope.arguments);
  if (!scope.path.empty()) expanded_bytes_ += weight_of(site.node);
  if (expanded_bytes_ > kMostExpandedBytes) fail("its functions expand to too many nodes");
  const std::string reader = fmt::format("the node '{}'", site.node.name);
  for (const std::string& name : node.inputs)
    site.inputs.push_back(name.empty() ? std::nullopt : look_up(scope, name, reader));
  const Registers results = add_node_of_any_types(site);
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    if (node.outputs[index].empty()) continue;
    if (index >= results.size())
      lacking_[network_.variables.size()] = {fmt::format("{}'s output {}", node.type, index + 1),
                                             site.node.name};
    scope.names[node.outputs[index]] =
        index < results.size() ? results[index] : add_variables(1).front();
  }
}

std::optional<Register> Assembler::look_up(const Scope& scope, const std::string& name,
                                           const std::string& reader) {
  for (const Scope* each = &scope; each != nullptr; each = each->outer) {
    const auto found = each->names.find(name);
    if (found == each->names.end()) continue;
    if (const auto lack = lacking_.find(found->second.value_or(SIZE_MAX)); lack != lacking_.end())
      refusals_.add(lack->second.first, lack->second.second);
    return found->second;
  }
  fail("nothing defines the value '{}', which {} needs", name, reader);
}

void Assembler::note_narrow_types(const onnx::Region& region, const Scope& scope) {
  for (const auto& [name, type] : region.narrow_types) {
    if (const auto found = scope.names.find(name); found != scope.names.end() && found->second)
      narrow_types_[found->second] = type;
  }
}

// A function's own nodes follow them through it.
Registers Assembler::add_node_of_any_types(Site& site) {
  if (find_operator(site.node.type) == nullptr &&
      document_.functions.contains({site.node.type, site.node.overload}))
    return add_node(site);
  std::vector<const onnx::NarrowType*> types;
  for (const std::optional<Register>& input : site.inputs) types.push_back(narrow_types_[input]);
  const onnx::NarrowType* const type = onnx::follow_narrow_types(site.node, types, refusals_);
  Registers results = add_node(site);
  if (type != nullptr && !results.empty() && results.front()) narrow_types_[results.front()] = type;
  return results;
}

Registers Assembler::add_node(const Site& site) {
  using Add = Registers (Assembler::*)(const Site&);
  static const std::map<std::string_view, Add> control_flow{
      {"If", &Assembler::add_if},
      {"Loop", &Assembler::add_loop},
      {"ai.onnx.preview.FlexAttention", &Assembler::add_flex_attention},
      {"Scan", &Assembler::add_scan},
      {"SequenceMap", &Assembler::add_sequence_map}};
  const onnx::Node& node = site.node;
  if (const auto found = control_flow.find(node.type); found != control_flow.end())
    return (this->*found->second)(site);
  if (find_operator(node.type) != nullptr) return add_operator(site);
  if (const auto function = document_.functions.find({node.type, node.overload});
      function != document_.functions.end())
    return add_call(site, function->second);

  const SequenceOperator* const known = find_sequence_operator(node.type);
  if (known == nullptr || known->is_internal) {
    refusals_.add(node.type, node.name);
    return add_variables(node.outputs.size());
  }
  // An Optional's type says nothing that its value does not.
  if (node.type != "Optional") refusals_.check_attributes(node, known->attributes);
  return {compute(site, node.type, site.inputs, node.attributes)};
}

Registers Assembler::add_operator(const Site& site) {
  const onnx::Node& node = site.node;
  const Operator& known = *find_operator(node.type);
  if (network_.opset < known.first_opset || network_.opset > known.last_opset)
    refusals_.add(fmt::format("{} in opset {}", node.type, network_.opset), node.name);
  refusals_.check_attributes(node, known.attributes);
  // It may be given a sequence, or nothing.
  if (node.type == "Identity" && site.inputs.size() == 1 && site.inputs[0]) return site.inputs;

  Instruction last{.kind = Instruction::Kind::apply, .node = node, .inputs = site.inputs};
  if (known.finish) {
    last.outputs = add_variables(known.interim);
    emit(last);
    last.kind = Instruction::Kind::finish;
    last.inputs = last.outputs;
  }
  last.outputs = add_variables(std::min(known.outputs, node.outputs.size()));
  emit(last);
  return last.outputs;
}

Registers Assembler::add_call(const Site& site, const onnx::Function& function) {
  const onnx::Region& body = function.body;
  if (site.inputs.size() > body.inputs.size()) {
    fail("the {} node '{}': it takes at most {} inputs; got {}", site.node.type, site.node.name,
         body.inputs.size(), site.inputs.size());
  }
  onnx::Attributes arguments = site.node.attributes;
  arguments.insert(function.defaults.begin(), function.defaults.end());
  expanded_bytes_ += weight_of(
      {.name = {}, .type = {}, .inputs = {}, .outputs = {}, .attributes = function.defaults});
  return add_region(body, body.outputs, site.inputs,
                    {.arguments = &arguments, .path = site.node.name + "/"});
}

Registers Assembler::add_variables(std::size_t count) {
  Registers added;
  while (added.size() < count) {
    added.emplace_back(network_.variables.size());
    network_.variables.push_back({.first = network_.instructions.size() + 1});
  }
  return added;
}

Register Assembler::add_constant(Constant values) {
  network_.variables.push_back({.initializer = std::move(values)});
  return network_.variables.size() - 1;
}

std::size_t Assembler::emit(Instruction instruction) {
  network_.instructions.push_back(std::move(instruction));
  return network_.instructions.size() - 1;
}

Register Assembler::compute(const Site& site, std::string type, Registers inputs,
                            onnx::Attributes attributes) {
  const Register result = network_.variables.size();
  Instruction instruction{.kind = Instruction::Kind::apply,
                          .node = {},
                          .inputs = std::move(inputs),
                          .outputs = add_variables(1)};
  instruction.node.name = site.node.name;
  instruction.node.type = std::move(type);
  instruction.node.outputs = {site.node.name};
  instruction.node.attributes = std::move(attributes);
  emit(std::move(instruction));
  return result;
}

}  // namespace sporkle::model
