#include "onnx/operators/operator.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "onnx/families.hpp"

namespace sporkle::model {

Call::Call(const onnx::Node& node, std::int64_t version, std::vector<std::optional<Id>> inputs,
           const Builder& builder)
    : opset(version), node_(node), inputs_(std::move(inputs)), builder_(builder) {}

std::optional<Id> Call::optional_input(std::size_t index) const {
  asked_for_ = std::max(asked_for_, index + 1);
  return index < inputs_.size() ? inputs_[index] : std::nullopt;
}

Id Call::input(std::size_t index) const {
  const std::optional<Id> id = optional_input(index);
  if (!id) fail("its input {} is missing", index + 1);
  return *id;
}

std::vector<Id> Call::inputs() const {
  std::vector<Id> all{input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  for (const Id id : all) {
    if (builder_.dtype(id) != builder_.dtype(all[0]))
      fail("its inputs must have one dtype; got {} and {}", to_string(builder_.dtype(all[0])),
           to_string(builder_.dtype(id)));
  }
  return all;
}

void Call::require_no_more_inputs() const {
  if (inputs_.size() > asked_for_)
    fail("it takes at most {} inputs; got {}", asked_for_, inputs_.size());
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> otherwise) const {
  const std::optional<Shape> values = attribute<Shape>(name);
  if (values) {
    require_list(name, dims_of(*values), 1, -INT32_MAX);
    return values->front();
  }
  if (!otherwise) fail("the attribute {} is missing", name);
  return *otherwise;
}

float Call::real(std::string_view name, float otherwise) const {
  const auto values = attribute<std::vector<float>>(name).value_or(std::vector{otherwise});
  if (values.size() != 1) fail("the attribute {} must be one number", name);
  return values.front();
}

std::string Call::text(std::string_view name, std::string_view otherwise) const {
  return attribute<std::string>(name).value_or(std::string(otherwise));
}

std::optional<Dims> Call::sizes(std::string_view name, std::size_t input) const {
  const std::optional<Id> id = optional_input(input);
  if (!id) {
    const std::optional<Shape> stated = attribute<Shape>(name);
    return stated ? std::optional(dims_of(*stated)) : std::nullopt;
  }
  if (is_float(builder_.dtype(*id))) fail("its {} must be integers; got reals", name);
  Dims values;
  for (const Element& element : builder_.elements(*id)) values.push_back(element.word);
  return values;
}

Dims Call::required_sizes(std::string_view name, std::size_t input) const {
  std::optional<Dims> values = sizes(name, input);
  if (!values) fail("it lacks its {}", name);
  return std::move(*values);
}

std::optional<Shape> Call::integers(std::string_view name, std::size_t input) const {
  const std::optional<Dims> values = sizes(name, input);
  return values ? std::optional(guard_values(*values)) : std::nullopt;
}

std::vector<double> Call::reals(std::string_view name, std::size_t input) const {
  const std::optional<Id> id = optional_input(input);
  const Constant values =
      id ? builder_.known(*id)
         : Constant::of(attribute<std::vector<float>>(name).value_or(std::vector<float>()));
  const Array wide(values.view(), DType::float64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

std::size_t axis_of(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) fail("a tensor of {} axes has no axis {}", rank, axis);
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Axes axes_of(const Shape& axes, std::size_t rank) {
  Axes result;
  for (const std::int64_t axis : axes) {
    if (std::ranges::count(result, axis_of(axis, rank)) > 0)
      fail("the axis {} is given twice", axis);
    result.push_back(axis_of(axis, rank));
  }
  return result;
}

Axes axes_from(std::size_t first, std::size_t rank) {
  Axes axes;
  while (first < rank) axes.push_back(first++);
  return axes;
}

void require_list(std::string_view name, const Dims& values, std::size_t count,
                  std::int64_t least) {
  const auto is_outside = [&](const Dim& value) { return !guard_within(value, least, INT32_MAX); };
  if (values.size() != count || std::ranges::any_of(values, is_outside)) {
    fail("its {} must be {} of the numbers from {} to 2^31 - 1; got {}", name, count, least,
         format_dims(values));
  }
}

const Operator* find_operator(std::string_view type) {
  static const std::map<std::string_view, Operator> operators = [] {
    std::map<std::string_view, Operator> all;
    for (const auto family : kFamilies) {
      for (const Operator& each : family()) all.emplace(each.type, each);
    }
    return all;
  }();
  const auto found = operators.find(type);
  return found != operators.end() ? &found->second : nullptr;
}

Outputs apply(Builder& builder, std::string_view type, std::vector<std::optional<Id>> inputs,
              onnx::Attributes attributes, std::size_t outputs) {
  const Operator* const known = find_operator(type);
  ensure(known != nullptr && !known->finish, "a part of an operator has known sizes");
  const onnx::Node node{.name = {},
                        .type = std::string(type),
                        .inputs = {},
                        .outputs = std::vector<std::string>(outputs, "part"),
                        .attributes = std::move(attributes)};
  return known->lower(builder, Call(node, onnx::kNewestOpset, std::move(inputs), builder));
}

}  // namespace sporkle::model
