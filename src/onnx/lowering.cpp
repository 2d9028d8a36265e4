#include "onnx/lowering.hpp"

#include <algorithm>
#include <memory>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"
#include "onnx/operators/operator.hpp"
#include "onnx/sequences.hpp"

namespace sporkle::model {
namespace {

constexpr std::size_t kCopiesOfWeights = 8;

/// What a segment is lowered from.
struct Start {
  const Network& network;
  std::size_t position;
  const Variables& variables;
  bool folds_weights;
  Varying varying;
};

/// One attempt at a segment. It goes as far as it can without the elements of computed values.
class Lowering : Pinned {
 public:
  Lowering(const Start& start, const Environment::Places& by_value)
      : network_(start.network),
        numbers_nodes_(start.varying == Varying::for_analysis),
        position_(start.position),
        builder_(graph_, constant_folder(budget_, start.folds_weights), budget_),
        environment_(network_, start.variables, by_value, start.varying, graph_, builder_) {
    budget_.grant(kCopiesOfWeights * network_.constant_bytes);
    for (const auto& [variable, element] : by_value) {
      const Datum::Type& type = start.variables.at(variable).tensors[element]->type;
      budget_.grant(kCopiesOfWeights * byte_count(type.shape, type.dtype));
    }
    builder_.call_number = [this] {
      return environment_.read(network_.call_number()).tensors.at(0);
    };
    // The first segment takes every input, so that its ports are the model's.
    for (Register input = 0; position_ == 0 && input < network_.inputs.size(); ++input)
      about(fmt::format("the input '{}'", network_.inputs[input].name),
            [&] { environment_.read(input); });
    run();
  }

  /// How many instructions it has done.
  [[nodiscard]] std::size_t steps() const { return steps_; }
  /// Empty unless it stopped for want of elements.
  [[nodiscard]] Environment::Sources wanted() const { return environment_.sources_of(needed_); }

  Lowered finish() && {
    if (steps_ == 0) {
      const onnx::Node& node = network_.instructions[position_].node;
      fail("the {} node '{}': it cannot be computed for these dtypes", node.type, node.name);
    }
    const bool is_last = position_ == network_.instructions.size();
    Segment segment =
        std::move(environment_)
            .finish(is_last ? std::nullopt : std::optional(position_), ends_iteration_);
    graph_.sweep();
    return {std::move(graph_), std::move(segment)};
  }

 private:
  void run() try {
    for (; position_ < network_.instructions.size() && !ends_iteration_ && !has_picked_; ++steps_) {
      const Instruction& instruction = network_.instructions[position_];
      const onnx::Node& node = instruction.node;
      builder_.set_name(numbers_nodes_ ? std::to_string(position_) : node.name);
      position_ = instruction.kind == Instruction::Kind::give
                      ? step(instruction)
                      : about(fmt::format("the {} node '{}'", node.type, node.name),
                              [&] { return step(instruction); });
    }
  } catch (const NeedsValues& need) {
    needed_ = need.ids;
  }

  // Gives the next position. It writes no variable unless it succeeds.
  std::size_t step(const Instruction& instruction) {
    using enum Instruction::Kind;
    std::vector<Item> items;
    for (const std::optional<Register>& input : instruction.inputs)
      items.push_back(input ? environment_.read(*input) : Item());
    if (instruction.kind == jump || (instruction.kind == branch && !is_true(items.front()))) {
      ends_iteration_ = instruction.target <= position_;
      return instruction.target;
    }
    if (instruction.kind == give) add_outputs(items);
    if (instruction.kind == apply || instruction.kind == finish)
      items = results_of(instruction, items);
    has_picked_ = !items.empty() && items.front().picked;
    for (std::size_t index = 0; index < std::min(items.size(), instruction.outputs.size()); ++index)
      environment_.write(engaged(instruction.outputs[index]), std::move(items[index]));
    return position_ + 1;
  }

  bool is_true(const Item& condition) {
    if (condition.holds != Holds::tensor ||
        builder_.dtype(condition.tensors[0]) != DType::boolean ||
        !guard_equal(product_of(builder_.shape(condition.tensors[0])), 1))
      fail("its condition must be one bool");
    return !guard_equal(builder_.elements(condition.tensors[0]).front().word, 0);
  }

  std::vector<Item> results_of(const Instruction& instruction, const std::vector<Item>& items) {
    const Operator* const known = find_operator(instruction.node.type);
    std::vector<std::optional<Id>> inputs;
    for (const Item& item : items) {
      if (known != nullptr && item.holds == Holds::sequence)
        fail("its input {} must be a tensor, and is a sequence", inputs.size() + 1);
      inputs.push_back(item.holds == Holds::tensor ? std::optional(item.tensors[0]) : std::nullopt);
    }
    if (known == nullptr) {
      const Call call(instruction.node, network_.opset, std::move(inputs), builder_);
      return {find_sequence_operator(instruction.node.type)
                  ->lower({builder_, environment_, call, items, instruction.node.name})};
    }
    std::vector<Item> results;
    for (const Id id : apply_operator(instruction, *known, std::move(inputs)))
      results.push_back(Item::of(id));
    return results;
  }

  // Operators compute bfloat16 as float32, and pass it on to one another unrounded.
  Id widened(Id id) {
    if (builder_.dtype(id) != DType::bfloat16) return id;
    if (!widened_.contains(id)) widened_.emplace(id, builder_.cast(id, DType::float32));
    return widened_.at(id);
  }

  Id as_bfloat16(Id wide) {
    if (!is_float(builder_.dtype(wide))) return wide;
    return widened_.emplace(builder_.cast(wide, DType::bfloat16), wide).first->first;
  }

  [[nodiscard]] bool gives_bfloat16(const Operator& known,
                                    const std::vector<std::optional<Id>>& inputs) const {
    using enum Operator::Gives;
    const std::size_t index = known.gives == second_input ? 1 : 0;
    if (known.is_cast() || known.gives == stated || index >= inputs.size()) return false;
    const std::optional<Id>& leader = inputs[index];
    return leader && builder_.dtype(*leader) == DType::bfloat16;
  }

  Outputs apply_operator(const Instruction& instruction, const Operator& known,
                         std::vector<std::optional<Id>> inputs) {
    const bool is_bfloat16 = gives_bfloat16(known, inputs);
    std::optional<DType> dtype;  // Of the first real that is computed, or else of the first input.
    bool is_computed = false;
    for (std::optional<Id>& id : inputs) {
      if (id && !known.is_cast()) id = widened(*id);
      if (!id || is_computed) continue;
      if (dtype && (builder_.is_known(*id) || !is_float(*dtype) || !is_float(builder_.dtype(*id))))
        continue;
      dtype = builder_.dtype(*id);
      is_computed = !builder_.is_known(*id);
    }

    const Id first_new = graph_.values.size();
    const bool finishes = instruction.kind == Instruction::Kind::finish;
    const Call call(instruction.node, network_.opset, std::move(inputs), builder_);
    Outputs outputs = (finishes ? known.finish : known.lower)(builder_, call);
    if (!finishes) call.require_no_more_inputs();
    if (Id& first = outputs.front();
        known.gives == Operator::Gives::first_input && dtype && first >= first_new)
      first = builder_.narrow(first, *dtype);
    if (is_bfloat16) {
      // Beside a Split's, further outputs are statistics.
      const std::size_t count = known.outputs == Operator::kAny ? outputs.size() : 1;
      for (Id& output : std::span(outputs).first(count)) output = as_bfloat16(output);
    }
    return outputs;
  }

  void add_outputs(const std::vector<Item>& items) {
    std::vector<Graph::Port> ports;
    for (std::size_t index = 0; const ModelPort& output : network_.outputs) {
      const Item& item = items[index++];
      builder_.set_name(output.name);
      about(fmt::format("the output '{}'", output.name), [&] { add_output(output, item, ports); });
    }
    graph_.outputs = std::move(ports);
  }

  void add_output(const ModelPort& output, const Item& item, std::vector<Graph::Port>& ports) {
    if (item.holds == Holds::nothing && output.is_optional) return;
    if (item.holds != (output.is_sequence ? Holds::sequence : Holds::tensor))
      fail("it is declared as a {}, and is none", output.is_sequence ? "sequence" : "tensor");
    for (std::size_t index = 0; const Id id : environment_.open(item)) {
      const DType found = builder_.dtype(id);
      // A loop with no iteration may not know what its empty result would have held.
      const bool is_empty = product_of(builder_.shape(id)) == 0;
      if (found != output.dtype && !is_empty && !(is_float(found) && is_float(output.dtype)))
        fail("it is declared as {}, and is {}", to_string(output.dtype), to_string(found));
      ports.push_back({output.is_sequence ? element_name(output.name, index++) : output.name,
                       builder_.cast(id, output.dtype), output.dtype});
    }
  }

  const Network& network_;
  bool numbers_nodes_;
  std::size_t position_;
  std::size_t steps_ = 0;
  bool ends_iteration_ = false;
  bool has_picked_ = false;
  std::vector<Id> needed_;
  Budget budget_;
  Graph graph_;
  Builder builder_;
  Environment environment_;
  std::map<Id, Id> widened_;  // The float32 behind each bfloat16 value.
};

// Where elements are wanted that come from small arguments, such as a shape that is an input,
// knowing those may spare a cut. A segment that cannot even begin must know them, of any size.
Lowered lower_segment(const Start& start) {
  Environment::Places by_value;
  auto furthest = std::make_unique<Lowering>(start, by_value);
  while (true) {
    const auto [places, are_sizes] = furthest->wanted();
    if (places.empty() || (!are_sizes && furthest->steps() > 0)) break;
    for (const auto& [variable, element] : places)
      start.variables.at(variable).tensors[element]->values();
    by_value.insert(places.begin(), places.end());
    auto attempt = std::make_unique<Lowering>(start, by_value);
    // One instruction may want several values, and asks for them in turn.
    if (attempt->steps() == furthest->steps() && attempt->wanted().places.empty()) break;
    furthest = std::move(attempt);
  }
  return std::move(*furthest).finish();
}

}  // namespace

// Some arithmetic on sizes can only be folded, and so needs them as numbers. If the sizes do not
// suit the network, the second attempt says why.
Lowered lower(const Network& network, std::size_t position, const Variables& variables,
              bool folds_weights, Varying varying) {
  try {
    return lower_segment({network, position, variables, folds_weights, varying});
  } catch (const InputError&) {
    if (varying == Varying::for_analysis) throw;
    return lower_segment({network, position, variables, folds_weights, Varying::none});
  }
}

}  // namespace sporkle::model
