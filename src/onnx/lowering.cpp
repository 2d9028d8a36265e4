#include "onnx/lowering.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "graph/passes/passes.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

constexpr std::size_t kCopiesOfWeights = 8;

Budget budget_for(const Network& network) {
  Budget budget;
  const auto grant = [&](const Constant& values) {
    budget.grant(kCopiesOfWeights * byte_count(values.shape(), values.dtype()));
  };
  for (const auto& [name, values] : network.initializers) grant(values);
  for (const onnx::Node& node : network.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* const values = std::get_if<Constant>(&attribute)) grant(*values);
    }
  }
  return budget;
}

class Lowering {
 public:
  Lowering(const Network& network, const Folder& fold, Budget& budget)
      : network_(network), builder_(graph_, fold, budget) {}

  Graph run(const Signature& signature) {
    for (const ModelPort& input : network_.inputs)
      about(fmt::format("the input '{}'", input.name),
            [&] { add_input(input, signature.at(input.name)); });
    for (const onnx::Node& node : network_.nodes)
      about(fmt::format("the {} node '{}'", node.type, node.name), [&] { add_node(node); });
    for (const ModelPort& output : network_.outputs)
      about(fmt::format("the output '{}'", output.name), [&] { add_output(output); });
    graph_.sweep();
    return std::move(graph_);
  }

 private:
  Id value_named(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto initializer = network_.initializers.find(name);
    if (initializer == network_.initializers.end()) fail("nothing gives the value '{}'", name);
    return values_[name] = graph_.add(initializer->second);
  }

  // An input of another dtype is only ever cast, and so arrives as float32. A boolean may be given
  // as any numbers, of which all but zero are true.
  void add_input(const ModelPort& input, const std::variant<Shape, Constant>& given) {
    builder_.set_name(input.name);
    if (const auto* const values = std::get_if<Constant>(&given)) {
      values_[input.name] = graph_.add(*values);
      return;
    }
    const Id id = graph_.add({std::get<Shape>(given), storage_dtype(input.dtype)});
    graph_.inputs.push_back({input.name, id, builder_.dtype(id)});
    values_[input.name] = input.dtype == DType::boolean
                              ? builder_.map("choose", {id, builder_.scalar(1), builder_.scalar(0)})
                              : id;
  }

  void add_node(const onnx::Node& node) {
    builder_.set_name(node.name);
    const Operator& known = *find_operator(node.type);
    std::vector<std::optional<Id>> inputs;
    std::optional<DType> dtype;  // Of the first input that is computed, or else of the first.
    bool is_computed = false;
    for (const std::string& name : node.inputs) {
      const auto& id =
          inputs.emplace_back(name.empty() ? std::nullopt : std::optional(value_named(name)));
      if (!id || is_computed || (dtype && builder_.is_constant(*id))) continue;
      dtype = builder_.dtype(*id);
      is_computed = !builder_.is_constant(*id);
    }

    const Id first_new = graph_.values.size();
    const Call call(node, network_.opset, std::move(inputs), builder_);
    Outputs outputs = known.lower(builder_, call);
    call.require_no_more_inputs();
    if (Id& first = outputs.front();
        known.gives == Operator::Gives::first_input && dtype && first >= first_new)
      first = builder_.narrow(first, *dtype);
    for (std::size_t index = 0; index < std::min(outputs.size(), node.outputs.size()); ++index)
      values_[node.outputs[index]] = outputs[index];
  }

  void add_output(const ModelPort& output) {
    builder_.set_name(output.name);
    const Id id = value_named(output.name);
    const DType found = builder_.dtype(id);
    if (found != output.dtype && !(is_float(found) && is_float(output.dtype)))
      fail("it is declared as {}, and is {}", to_string(output.dtype), to_string(found));
    graph_.outputs.push_back({output.name, builder_.cast(id, output.dtype), output.dtype});
  }

  const Network& network_;
  Graph graph_;
  Builder builder_;
  std::map<std::string, Id> values_;
};

}  // namespace

Graph lower(const Network& network, const Signature& signature, bool folds_weights) {
  Budget budget = budget_for(network);
  return Lowering(network, constant_folder(budget, folds_weights), budget).run(signature);
}

}  // namespace sporkle::model
