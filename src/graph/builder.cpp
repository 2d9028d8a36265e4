#include "graph/builder.hpp"

#include <algorithm>
#include <utility>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "ops/builtin/lowering.hpp"

namespace sporkle::model {
namespace {

// Empty if neither can be broadcast to the other.
std::optional<Dim> broadcast_extents(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  if (a.hint() == b.hint() && guard_equal(a, b)) return a;
  if (a.hint() == 1 && guard_equal(a, 1)) return b;
  if (b.hint() == 1 && guard_equal(b, 1)) return a;
  return std::nullopt;
}

// Empty if no device has the function in float64, and an argument is one.
std::optional<DType> dtype_of_link(const Graph& graph, std::string_view function,
                                   const std::vector<Id>& arguments) {
  std::vector<DType> dtypes(arguments.size());
  std::ranges::transform(arguments, dtypes.begin(), [&](Id id) { return graph.values[id].dtype; });
  return builtin::link_dtype(function, dtypes);
}

// Whether a device has a kernel for the node, given the dtypes that the model has.
bool has_kernel(const Graph& graph, const Node& node) {
  if (node.is_view() || node.as<Concat>() != nullptr || node.as<Gather>() != nullptr ||
      node.as<ConvolveCodes>() != nullptr)
    return true;
  if (const Map* const map = node.as<Map>()) {
    if (map->is_cast() || map->function() == "bit_cast") return true;
    std::vector<Id> arguments(map->chain.links.front().terms.size());
    for (std::size_t number = 0; Id& argument : arguments) argument = node.argument(number++);
    return dtype_of_link(graph, map->function(), arguments).has_value();
  }
  const DType result = graph.values[node.output()].dtype;
  const DType input = graph.values[node.inputs[0]].dtype;
  return node.is_layer() ? is_float(result) && is_float(input)
                         : is_storage(result) && is_float(input) && input != DType::float64;
}

}  // namespace

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (auto extent = result.end() - std::ssize(shorter); const Dim& other : shorter) {
    const std::optional<Dim> both = broadcast_extents(*extent, other);
    if (!both) fail("the shapes {} and {} cannot be broadcast", format_dims(a), format_dims(b));
    *extent++ = *both;
  }
  return result;
}

std::vector<Element> Builder::elements(Id id) const {
  const Value& value = graph_.values[id];
  const std::int64_t count = product_of(value.shape).hint();
  if (!value.is_known() && count > 0) throw NeedsValues({id});
  std::vector<Element> all;
  all.reserve(static_cast<std::size_t>(count));
  for (std::int64_t index = 0; index < count; ++index) all.push_back(value.element(index));
  return all;
}

const Node* Builder::producer(Id id) const {
  const auto node =
      std::ranges::find(graph_.nodes.rbegin(), graph_.nodes.rend(), id, &Node::output);
  return node != graph_.nodes.rend() ? &*node : nullptr;
}

bool Builder::repeats_along(Id id, std::size_t axis) const {
  const Node* const node = producer(id);
  const Index* const index = node != nullptr ? node->as<Index>() : nullptr;
  return index != nullptr && index->axes.at(axis).step == 0;
}

Constant Builder::known(Id id) const {
  if (const std::optional<Constant>& values = graph_.values[id].constant) return *values;
  Array values(guard_values(shape(id)), dtype(id));
  for (std::int64_t index = 0; const Element& element : elements(id))
    store_word(values, index++, guard_value(element.word));
  return Constant(std::move(values));
}

DType Builder::leading_dtype(const std::vector<Id>& inputs) const {
  const auto computed = std::ranges::find_if(inputs, [this](Id id) { return !is_known(id); });
  const DType first = dtype(inputs.front());
  return computed != inputs.end() && is_float(dtype(*computed)) == is_float(first)
             ? dtype(*computed)
             : first;
}

DType Builder::wide_dtype(const std::vector<Id>& inputs) const {
  const DType leading = leading_dtype(inputs);
  if (!is_float(leading)) return leading;
  return needs_float64(inputs) ? DType::float64 : DType::float32;
}

bool Builder::needs_float64(const std::vector<Id>& inputs) const {
  const bool are_known = std::ranges::all_of(inputs, [this](Id id) { return is_known(id); });
  return std::ranges::any_of(
      inputs, [&](Id id) { return dtype(id) == DType::float64 && (are_known || !is_known(id)); });
}

Id Builder::in_precision_of(Id x, DType other) {
  if (!is_float(dtype(x)) || (dtype(x) == DType::float64) == (other == DType::float64)) return x;
  return cast(x, other == DType::float64 ? other : DType::float32);
}

Id Builder::emit(Operation operation, std::vector<Id> inputs, const Dims& shape, DType dtype) {
  const auto has_unrounded = [this](Id id) { return unrounded_.contains(id); };
  if (std::ranges::any_of(inputs, has_unrounded)) {
    for (Id& input : inputs) input = has_unrounded(input) ? unrounded_.at(input) : input;
    if (dtype == DType::float16 &&
        std::ranges::all_of(inputs, [this](Id id) { return is_known(id); }))
      return narrow(emit(std::move(operation), std::move(inputs), shape, DType::float32), dtype);
  }
  // A product, and what is made of it, may turn out to be an attention's scores.
  const auto is_huge = [this](Id id) { return product_of(this->shape(id)).hint() > INT32_MAX; };
  const bool may_be_scores =
      std::holds_alternative<Multiply>(operation) || std::ranges::any_of(inputs, is_huge);
  const Id output =
      may_be_scores ? graph_.add_transient({shape, dtype}) : graph_.add({shape, dtype});
  Node node{name_, std::move(operation), std::move(inputs), {output}};
  if (product_of(shape) == 0) {
    if (are_constant(shape))
      graph_.values[output].constant = Constant(Array(hints_of(shape), dtype));
    return output;
  }
  if (std::optional<Value> folded = fold_(graph_, node)) {
    graph_.values[output] = std::move(*folded);
    return output;
  }
  if (!has_kernel(graph_, node)) {
    // The host folds it instead, from numbers.
    std::vector<Id> computed = node.inputs;
    std::erase_if(computed, [this](Id id) { return is_known(id); });
    if (!computed.empty()) throw NeedsValues(computed);
    for (Id& input : node.inputs) input = graph_.add(known(input));
    std::optional<Value> folded = fold_(graph_, node);
    if (!folded) fail("it cannot be computed in {}", to_string(dtype));
    graph_.values[output] = std::move(*folded);
    return output;
  }
  trace_sum(node);
  graph_.nodes.push_back(std::move(node));
  return output;
}

Id Builder::scalar(float value) {
  return constant(Constant::of(std::vector{value}).reshaped({}));
}

Id Builder::number(double value, DType dtype) {
  return graph_.add(Value::of({cast_word(word_of(value), DType::float64, dtype)}, {}, dtype));
}

Id Builder::integer(const Dim& value, DType dtype) {
  return graph_.add(Value::of({cast_element({value, DType::int64}, dtype)}, {}, dtype));
}

std::vector<Id> Builder::tabulate(std::vector<Value> results, const Dims& sizes,
                                  const std::function<std::vector<Array>(const Shape&)>& make) {
  for (const Value& result : results) {
    require_within_limits(result.shape);
    budget_.spend(hints_of(result.shape), result.dtype);
  }
  std::vector<Id> ids;
  if (are_constant(sizes)) {
    for (Array& part : make(hints_of(sizes)))
      ids.push_back(graph_.add(Constant::named_by_contents(std::move(part))));
    return ids;
  }
  const auto shared = std::make_shared<const Formula::Make>(
      [sizes, make](const SizeValues& values) { return make(values(sizes)); });
  for (Value& result : results) {
    result.formula = {shared, ids.size()};
    ids.push_back(graph_.add(std::move(result)));
  }
  return ids;
}

Id Builder::map(std::string_view function, const std::vector<Id>& arguments,
                std::optional<DType> result) {
  Dims common;
  for (const Id argument : arguments) common = broadcast_shapes(common, shape(argument));
  const DType wanted = result.value_or(wide_dtype(arguments));
  const bool is_double = wanted == DType::float64 || needs_float64(arguments);
  std::vector<Id> terms = arguments;
  for (Id& term : terms) term = in_precision_of(term, is_double ? DType::float64 : DType::float32);
  // A fused chain knows only what its links give, so any other dtype takes a cast.
  DType given = dtype_of_link(graph_, function, terms).value_or(DType::float64);
  if (given == DType::float32 && is_float(wanted) && wanted != DType::float64) given = wanted;
  Node node = map_node({}, function, terms, 0);
  return cast(emit(std::move(node.operation), std::move(node.inputs), common, given), wanted);
}

Id Builder::cast(Id x, DType dtype, bool must_round) {
  if (dtype == this->dtype(x)) return x;
  Map map{.must_round = must_round && (dtype == DType::float16 || dtype == DType::bfloat16)};
  // Within a chain, the short reals are float32.
  const auto held = [](DType own) {
    return own == DType::float16 || own == DType::bfloat16 ? DType::float32 : own;
  };
  if (held(dtype) != held(this->dtype(x)))
    map.chain.links.push_back({"cast", {{false, 0}}, held(dtype)});
  return emit(std::move(map), {x}, shape(x), dtype);
}

Id Builder::narrow(Id x, DType dtype) {
  if (is_known(x) && this->dtype(x) == DType::float32 && dtype == DType::float16)
    return unrounded_.emplace(cast(x, dtype), x).first->first;
  if (graph_.nodes.empty() || !is_storage(dtype) || !is_storage(this->dtype(x)))
    return cast(x, dtype);
  const Node& last = graph_.nodes.back();
  if (last.output() != x ||
      (last.as<Map>() == nullptr && last.as<Reduce>() == nullptr && !last.is_composite()))
    return cast(x, dtype);
  graph_.values[x].dtype = dtype;
  return x;
}

std::vector<Id> Builder::launch(Launch how, std::vector<Id> inputs,
                                const std::vector<Value>& results) {
  std::vector<Id> reals = inputs;
  std::erase_if(reals, [this](Id id) { return !is_float(dtype(id)); });
  if (needs_float64(reals)) fail("it cannot be computed in float64");
  for (Id& input : inputs) {
    if (is_float(dtype(input))) input = cast(input, DType::float32);
    ensure(size_of(dtype(input)) >= sizeof(float) ||
               (is_code(dtype(input)) &&
                exact_quotient(shape(input).back(), linalg::Requantisation::kGrain)),
           "a kernel's arrays are made of whole words");
  }
  Node node{name_, std::move(how), std::move(inputs), {}};
  for (const Value& result : results) node.outputs.push_back(graph_.add(result));
  for (const auto* const ids : {&node.inputs, &node.outputs}) {
    for (const Id id : *ids) {
      if (size_of(dtype(id)) == 8 && !guard_within(product_of(shape(id)), 0, INT32_MAX / 2))
        fail("a tensor of 64-bit elements may have under 2^30; got {}", format_dims(shape(id)));
    }
  }
  const auto is_empty = [this](Id id) { return product_of(shape(id)) == 0; };
  if (!std::ranges::all_of(node.outputs, is_empty)) graph_.nodes.push_back(node);
  return node.outputs;
}

Id Builder::iota(const Dim& length, std::size_t axis, std::size_t rank) {
  Dims result(rank, 1);
  result.at(axis) = length;
  return launch({.kernel = "iota", .scalars = {length}}, {}, {{result, DType::int32}}).front();
}

}  // namespace sporkle::model
