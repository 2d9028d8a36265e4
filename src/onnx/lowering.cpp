#include "onnx/lowering.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"
#include "graph/symbols.hpp"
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

// Null unless the input is given as values that become symbols.
const Constant* symbolic_values(const Network& network, const ModelPort& input,
                                const std::variant<Shape, Constant>& given) {
  const auto* const values = std::get_if<Constant>(&given);
  const bool is_small = values != nullptr && values->size() <= Value::kMostSizes;
  return is_small && network.parameters.contains(input.name) ? values : nullptr;
}

class Lowering {
 public:
  Lowering(const Network& network, bool folds_weights, Varying varying)
      : network_(network),
        varying_(varying),
        budget_(budget_for(network)),
        graph_{symbols_, {}, {}, {}, {}},
        builder_(graph_, constant_folder(budget_, folds_weights), budget_) {}

  Graph run(const Signature& signature) {
    for (const ModelPort& input : network_.inputs)
      about(fmt::format("the input '{}'", input.name),
            [&] { values_[input.name] = add_input(input, signature.at(input.name)); });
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

  Dim add_symbol(std::int64_t value, Symbols::Range range, bool is_free) {
    return symbols_->add_symbol(
        value, is_free && varying_ != Varying::none ? range : Symbols::Range{value, value});
  }

  // Axes of one name are taken to stay equal, if they are now.
  Dims add_extents(const ModelPort& input, const Shape& shape) {
    Dims extents;
    for (const std::int64_t extent : shape) {
      const std::size_t axis = extents.size();
      const bool is_free = !input.shape || (*input.shape)[axis] == ModelPort::kFree;
      const std::int64_t least = axis == 0 && varying_ == Varying::all_but_batches_of_one ? 2 : 1;
      extents.push_back(
          add_symbol(extent, {1, INT32_MAX}, is_free && extent >= least && extent <= INT32_MAX));
      if (!is_free || !input.shape || input.axis_names[axis].empty()) continue;
      const Dim& namesake = named_.emplace(input.axis_names[axis], extents.back()).first->second;
      if (namesake.hint() == extent) guard_equal(namesake, extents.back());
    }
    return extents;
  }

  Id add_input(const ModelPort& input, const std::variant<Shape, Constant>& given) {
    if (const Constant* const values = symbolic_values(network_, input, given)) {
      Dims words;
      for (std::int64_t index = 0; index < values->size(); ++index)
        words.push_back(add_symbol(values->word(index), {}, true));
      return graph_.add(Value::of(words, values->shape(), values->dtype()));
    }
    if (const auto* const values = std::get_if<Constant>(&given)) return graph_.add(*values);
    const DType dtype = port_dtype(input);
    const Id id = graph_.add({add_extents(input, std::get<Shape>(given)), dtype});
    graph_.inputs.push_back({input.name, id, dtype});
    return id;
  }

  // Operators compute bfloat16 as float32, and pass it on to one another unrounded.
  Id widened(Id id) {
    if (builder_.dtype(id) != DType::bfloat16) return id;
    if (!widened_.contains(id)) widened_[id] = builder_.cast(id, DType::float32);
    return widened_.at(id);
  }

  Id as_bfloat16(Id wide) {
    return widened_.emplace(builder_.cast(wide, DType::bfloat16), wide).first->first;
  }

  bool gives_bfloat16(const onnx::Node& node, const Operator& known) {
    using enum Operator::Gives;
    const std::size_t leader = known.gives == second_input ? 1 : 0;
    if (known.is_cast() || known.gives == stated || leader >= node.inputs.size() ||
        node.inputs[leader].empty())
      return false;
    return builder_.dtype(value_named(node.inputs[leader])) == DType::bfloat16;
  }

  void add_node(const onnx::Node& node) {
    builder_.set_name(node.name);
    const Operator& known = *find_operator(node.type);
    std::vector<std::optional<Id>> inputs;
    std::optional<DType> dtype;  // Of the first real that is computed, or else of the first input.
    bool is_computed = false;
    for (const std::string& name : node.inputs) {
      std::optional<Id>& id = inputs.emplace_back();
      if (!name.empty()) id = known.is_cast() ? value_named(name) : widened(value_named(name));
      if (!id || is_computed) continue;
      if (dtype && (builder_.is_known(*id) || !is_float(*dtype) || !is_float(builder_.dtype(*id))))
        continue;
      dtype = builder_.dtype(*id);
      is_computed = !builder_.is_known(*id);
    }

    const Id first_new = graph_.values.size();
    const Call call(node, network_.opset, std::move(inputs), builder_);
    Outputs outputs = known.lower(builder_, call);
    call.require_no_more_inputs();
    if (Id& first = outputs.front();
        known.gives == Operator::Gives::first_input && dtype && first >= first_new)
      first = builder_.narrow(first, *dtype);
    if (gives_bfloat16(node, known)) {
      // Beside a Split's, further outputs are statistics.
      const std::size_t count = known.outputs == Operator::kAny ? outputs.size() : 1;
      for (Id& output : std::span(outputs).first(count)) output = as_bfloat16(output);
    }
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
  Varying varying_;
  Budget budget_;
  std::shared_ptr<Symbols> symbols_ = std::make_shared<Symbols>();
  Graph graph_;
  Builder builder_;
  std::map<std::string, Dim> named_;  // The first free axis of each name.
  std::map<std::string, Id> values_;
  std::map<Id, Id> widened_;  // The float32 behind each bfloat16 value.
};

}  // namespace

Shape symbol_values(const Network& network, const Signature& signature) {
  Shape all;
  for (const ModelPort& input : network.inputs) {
    const std::variant<Shape, Constant>& given = signature.at(input.name);
    if (const auto* const shape = std::get_if<Shape>(&given))
      all.insert(all.end(), shape->begin(), shape->end());
    const Constant* const values = symbolic_values(network, input, given);
    for (std::int64_t index = 0; values != nullptr && index < values->size(); ++index)
      all.push_back(values->word(index));
  }
  return all;
}

std::string form_of(const Network& network, const Signature& signature) {
  std::string form;
  for (const ModelPort& input : network.inputs) {
    const std::variant<Shape, Constant>& given = signature.at(input.name);
    if (const auto* const shape = std::get_if<Shape>(&given)) {
      form += std::to_string(shape->size());
    } else if (const Constant* const values = symbolic_values(network, input, given)) {
      form += format_shape(values->shape());
    } else {
      form += std::get<Constant>(given).origin();
    }
    form += ';';
  }
  return form;
}

// Some arithmetic on sizes can only be folded, and so needs them as numbers. If the sizes do not
// suit the network, the second attempt says why.
Graph lower(const Network& network, const Signature& signature, bool folds_weights,
            Varying varying) {
  try {
    return Lowering(network, folds_weights, varying).run(signature);
  } catch (const NeedsValues&) {
    fail("it needs a constant, and is given a value that is computed from the data");
  } catch (const InputError&) {
    return Lowering(network, folds_weights, Varying::none).run(signature);
  }
}

}  // namespace sporkle::model
