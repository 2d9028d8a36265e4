#include "onnx/environment.hpp"

#include <algorithm>
#include <ranges>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"

namespace sporkle::model {

Environment::Environment(const Network& network, const Variables& variables, Places by_value,
                         Varying varying, Graph& graph, Builder& builder)
    : network_(network),
      variables_(variables),
      by_value_(std::move(by_value)),
      varying_(varying),
      graph_(graph),
      builder_(builder) {
  if (varying == Varying::for_analysis) symbols_->lift_limits();
  graph.symbols = symbols_;
}

Item Environment::read(Register variable) {
  if (const auto found = written_.find(variable); found != written_.end()) return found->second;
  if (const auto found = taken_.find(variable); found != taken_.end()) return found->second;
  if (const std::optional<Constant>& values = network_.variables[variable].initializer)
    return taken_[variable] = Item::of(graph_.add(*values));
  const auto found = variables_.find(variable);
  const Holds holds = found != variables_.end() ? found->second.holds : Holds::nothing;
  if (holds == Holds::tensor) return taken_[variable] = {holds, take_all(variable)};
  segment_.expectations.push_back({variable, holds, std::nullopt});
  if (holds == Holds::nothing) return taken_[variable] = {};
  return taken_[variable] = {.holds = holds, .prefix = variable};
}

bool Environment::is_closed(const Item& sequence) const {
  return sequence.prefix && sequence.tensors.empty() && taken_.at(*sequence.prefix).prefix;
}

std::vector<Id> Environment::open(const Item& sequence) {
  if (!sequence.prefix) return sequence.tensors;
  Item& before = taken_.at(*sequence.prefix);
  if (before.prefix) before = {Holds::sequence, take_all(*sequence.prefix)};
  std::vector<Id> all = before.tensors;
  all.insert(all.end(), sequence.tensors.begin(), sequence.tensors.end());
  return all;
}

std::vector<Id> Environment::take_all(Register variable) {
  const auto& [holds, tensors] = variables_.at(variable);
  segment_.expectations.push_back({variable, holds, tensors.size()});
  std::vector<Id> ids;
  for (const std::shared_ptr<Datum>& datum : tensors) {
    const Id id = take(variable, ids.size(), *datum);
    ids.push_back(datum->type.stands_for_half ? builder_.cast(id, DType::float16) : id);
    for (const Id each : {id, ids.back()}) arguments_.emplace(each, segment_.arguments.size() - 1);
  }
  return ids;
}

Id Environment::take(Register variable, std::size_t element, Datum& datum) {
  using enum Segment::Argument::Taken;
  const auto& [shape, dtype, role, is_fixed, stands_for_half] = datum.type;
  Segment::Argument& argument =
      segment_.arguments.emplace_back(Segment::Argument{variable, element, datum.type, as_input});
  if (role == Datum::Role::data && !by_value_.contains({variable, element})) {
    const Id id = graph_.add({add_extents(variable, datum.type), dtype});
    const bool is_input = variable < network_.inputs.size();
    graph_.inputs.push_back({is_input ? network_.inputs[variable].name : "", id, dtype});
    return id;
  }
  const Constant& values = datum.values();
  if (role == Datum::Role::constant || values.size() > Value::kMostSizes) {
    argument.taken = as_constant;
    argument.origin = values.origin();
    return graph_.add(values);
  }
  argument.taken = as_symbols;
  Dims words;
  for (std::int64_t index = 0; index < values.size(); ++index)
    words.push_back(add_symbol(values.word(index), {}, true));
  return graph_.add(Value::of(words, shape, dtype));
}

Dim Environment::add_symbol(std::int64_t value, Symbols::Range range, bool is_free) {
  return symbols_->add_symbol(
      value, is_free && varying_ != Varying::none ? range : Symbols::Range{value, value});
}

// An input's axes of one name are taken to stay equal, if they are now.
Dims Environment::add_extents(Register variable, const Datum::Type& type) {
  const bool is_declared = variable < network_.inputs.size() && !type.is_fixed.empty();
  Dims extents;
  for (const std::int64_t extent : type.shape) {
    const std::size_t axis = extents.size();
    const bool is_free = type.is_fixed.empty() || !type.is_fixed[axis];
    const std::int64_t least = axis == 0 && varying_ == Varying::all_but_batches_of_one ? 2 : 1;
    extents.push_back(
        add_symbol(extent, {1, INT32_MAX}, is_free && extent >= least && extent <= INT32_MAX));
    if (!is_free || !is_declared) continue;
    const std::string& name = network_.inputs[variable].axis_names[axis];
    if (name.empty()) continue;
    const Dim& namesake = named_.emplace(name, extents.back()).first->second;
    if (namesake.hint() == extent) guard_equal(namesake, extents.back());
  }
  return extents;
}

Environment::Sources Environment::sources_of(const std::vector<Id>& ids) const {
  std::vector<bool> is_source(graph_.values.size());
  for (const Id id : ids) is_source[id] = true;
  for (const Node& node : graph_.nodes | std::views::reverse) {
    if (std::ranges::none_of(node.outputs, [&](Id id) { return is_source[id]; })) continue;
    for (const Id input : node.inputs) is_source[input] = true;
  }
  Sources sources;
  for (const Graph::Port& input : graph_.inputs) {
    if (!is_source[input.value]) continue;
    const Segment::Argument& argument = segment_.arguments[arguments_.at(input.value)];
    sources.places.emplace(argument.variable, argument.element);
    // A list of a free length is at most a tensor's pads.
    const Dims& shape = graph_.values[input.value].shape;
    const std::int64_t most_in_list = shape.size() == 1 ? 2 * builtin::kMaxRank : 1;
    sources.are_sizes &=
        product_of(shape).hint() <= (are_constant(shape) ? Value::kMostSizes : most_in_list);
  }
  return sources;
}

// What `changes` with each iteration of a loop is no constant of the next, or each would be
// lowered.
Segment::Source Environment::leave(Id id, bool changes) {
  if (const auto found = arguments_.find(id); found != arguments_.end())
    return Segment::Passed{found->second};
  const Value& value = graph_.values[id];
  if (value.constant && !changes) return Segment::Known{value, Datum::Role::constant};
  if (value.is_known() && product_of(value.shape).hint() <= Value::kMostSizes)
    return Segment::Known{value, is_float(value.dtype) ? Datum::Role::data : Datum::Role::sizes};
  const auto [output, is_new] = outputs_.emplace(id, graph_.outputs.size());
  // A cut must not round what would have been stored as float32, such as a square.
  const bool is_half = value.dtype == DType::float16;
  if (is_new) graph_.outputs.push_back({"", id, is_half ? DType::float32 : value.dtype});
  Segment::Written written{output->second, {}, is_half};
  for (const Dim& extent : value.shape)
    written.is_fixed.push_back(!changes && extent.is_constant());
  return written;
}

Segment Environment::finish(std::optional<std::size_t> next, bool ends_iteration) && {
  segment_.next = next;
  for (const auto& [variable, item] : written_) {
    if (!next || !network_.variables[variable].is_live_at(*next)) continue;
    const bool changes = ends_iteration && network_.variables[variable].is_carried;
    Segment::Result result{variable, item.holds, item.prefix};
    for (const Id id : item.tensors) result.tensors.push_back(leave(id, changes));
    if (item.picked) result.tensors.emplace_back(*item.picked);
    segment_.results.push_back(std::move(result));
  }
  return std::move(segment_);
}

}  // namespace sporkle::model
