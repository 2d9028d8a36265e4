#include "runtime/model/variables.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"

namespace sporkle::model {
namespace {

using Given = GivenInputs::mapped_type;

std::string input_named(const std::string& name) {
  return fmt::format("the input '{}'", name);
}

Datum::Type checked_type(const ModelPort& port, const std::string& name, const Shape& shape) {
  // Exporters declare a sequence by one of its tensors.
  if (port.is_sequence) return {shape, port.dtype};
  if (!suits(port, shape)) {
    fail("the input '{}' must have the shape {}; got {}", name, format_declared(port),
         format_shape(shape));
  }
  Datum::Type type{shape, port.dtype};
  for (const std::int64_t extent : port.shape.value_or(Shape()))
    type.is_fixed.push_back(extent != ModelPort::kFree);
  return type;
}

std::shared_ptr<Datum> datum_of(const ModelPort& port, const std::string& name,
                                const Given& given) {
  if (const auto* const shape = std::get_if<Shape>(&given))
    return std::make_shared<StoredDatum>(checked_type(port, name, *shape), name, std::nullopt);
  if (const auto* const array = std::get_if<ArrayView>(&given))
    return std::make_shared<StoredDatum>(checked_type(port, name, array->shape()), name, *array);
  const auto& tensor = std::get<Tensor>(given);
  if (tensor.dtype() != port.dtype) {
    fail("tensors: the input '{}' must be {}; got {}", name, to_string(port.dtype),
         to_string(tensor.dtype()));
  }
  return std::make_shared<StoredDatum>(checked_type(port, name, tensor.shape()), tensor);
}

std::shared_ptr<Datum> constant_of(const ModelPort& port, const ArrayView& values) {
  checked_type(port, port.name, values.shape());
  if (is_float(values.dtype()) && !is_float(port.dtype)) {
    fail("the input '{}' is {}; got {}", port.name, to_string(port.dtype),
         to_string(values.dtype()));
  }
  return std::make_shared<StoredDatum>(
      Constant::named_by_contents(converted_exactly(values, port.dtype, input_named(port.name))),
      Datum::Role::constant);
}

[[noreturn]] void refuse_unknown(const Network& network, const GivenInputs& inputs,
                                 const ModelInputs& fixed, const Variables& found) {
  std::set<std::string> unknown;
  for (const std::string& name : inputs | std::views::keys) unknown.insert(name);
  for (const std::string& name : fixed | std::views::keys) unknown.insert(name);
  std::vector<std::string> names;
  for (const ModelPort& port : network.inputs) {
    const auto contents = found.find(names.size());
    names.push_back(port.is_sequence ? fmt::format("{0}[0], {0}[1]...", port.name) : port.name);
    if (!port.is_sequence) unknown.erase(port.name);
    for (std::size_t index = 0; contents != found.end() && index < contents->second.tensors.size();)
      unknown.erase(element_name(port.name, index++));
  }
  if (unknown.empty()) fail("an input is both fixed and given");
  fail("there is no input '{}'; the inputs are: {}", *unknown.begin(), fmt::join(names, ", "));
}

void number_call(Variables& variables, const Network& network, std::uint32_t number) {
  const Constant word(Array(ArrayView(&number, DType::int32, {})));
  variables[network.call_number()] = {Holds::tensor,
                                      {std::make_shared<StoredDatum>(word, Datum::Role::data)}};
}

struct Leaver {
  std::shared_ptr<Datum> operator()(const Segment::Written& written) const {
    const Tensor& tensor = outputs.at(written.output);
    return std::make_shared<StoredDatum>(Datum::Type{.shape = tensor.shape(),
                                                     .dtype = tensor.dtype(),
                                                     .is_fixed = written.is_fixed,
                                                     .stands_for_half = written.stands_for_half},
                                         tensor);
  }
  std::shared_ptr<Datum> operator()(const Segment::Known& known) const {
    const auto& [value, role] = known;
    if (value.constant) return std::make_shared<StoredDatum>(*value.constant, role);
    return std::make_shared<StoredDatum>(
        Constant(std::move((*value.formula.make)(sizes)[value.formula.part])), role);
  }
  std::shared_ptr<Datum> operator()(const Segment::Passed& passed) const {
    return segment.arguments[passed.argument].in(variables);
  }
  std::shared_ptr<Datum> operator()(const Segment::Picked& picked) const {
    const auto& tensors = variables.at(picked.sequence).tensors;
    return about(fmt::format("the node '{}'", picked.node), [&] {
      return tensors[place_in_sequence(sizes(picked.position), tensors.size(),
                                       std::ssize(tensors) - 1)];
    });
  }

  const Variables& variables;
  const Segment& segment;
  const SizeValues& sizes;
  const std::vector<Tensor>& outputs;
};

}  // namespace

StoredDatum::StoredDatum(Type own, std::string name, std::optional<ArrayView> array)
    : Datum(std::move(own)), name_(std::move(name)), array_(std::move(array)) {
  if (array_ && !is_float(type.dtype) && array_->dtype() != type.dtype)
    array_ = converted_.emplace(converted_exactly(*array_, type.dtype, input_named(name_))).view();
}

StoredDatum::StoredDatum(Type own, Tensor tensor)
    : Datum(std::move(own)), tensor_(std::move(tensor)) {}

// A constant may be a weight that is still in its file, and is never an input of a graph.
StoredDatum::StoredDatum(const Constant& values, Role role)
    : Datum({values.shape(), values.dtype(), role}, values) {
  if (role == Role::data) array_ = values.view();
}

const Tensor& StoredDatum::tensor_on(const Device& device) {
  if (array_ && (!tensor_ || tensor_->device() != device)) {
    const bool lends = detail::can_lend(device, *array_, type.dtype) &&
                       detail::SequenceState::being_recorded() == nullptr;
    tensor_ = lends ? detail::lend(device, *array_) : detail::upload(device, *array_, type.dtype);
  }
  return engaged(tensor_);
}

Array StoredDatum::read() const {
  if (array_) return converted_exactly(*array_, type.dtype, input_named(name_));
  if (!tensor_)
    fail<ValuesMissing>("the values of the input '{}' decide shapes, so they must be given", name_);
  detail::refuse_while_recording("a model whose shapes depend on a tensor's values");
  return tensor_->read();
}

Variables variables_of(const Network& network, const GivenInputs& inputs, Purpose purpose,
                       const ModelInputs& fixed, std::uint32_t call_number) {
  Variables variables;
  std::size_t found = 0;
  const ModelPort* missing = nullptr;
  for (Register variable = 0; variable < network.inputs.size(); ++variable) {
    const ModelPort& port = network.inputs[variable];
    Contents contents{port.is_sequence ? Holds::sequence : Holds::tensor};
    const auto take = [&](const std::string& name) {
      const auto given = inputs.find(name);
      if (given != inputs.end()) contents.tensors.push_back(datum_of(port, name, given->second));
      return given != inputs.end();
    };
    if (port.is_sequence) {
      while (take(element_name(port.name, contents.tensors.size()))) continue;
    } else if (!take(port.name) && fixed.contains(port.name)) {
      contents.tensors.push_back(constant_of(port, fixed.at(port.name)));
    }
    found += contents.tensors.size();
    if (contents.tensors.empty()) {
      if (port.is_optional || !network.variables[variable].is_live_at(0)) continue;
      if (!port.is_sequence && purpose == Purpose::question && is_fixed(port)) {
        contents.tensors.push_back(datum_of(port, port.name, engaged(port.shape)));
      } else if (!port.is_sequence && missing == nullptr) {
        missing = &port;
      }
    }
    variables.emplace(variable, std::move(contents));
  }
  if (found < inputs.size() + fixed.size()) refuse_unknown(network, inputs, fixed, variables);
  if (missing != nullptr && is_fixed(*missing)) fail("the input '{}' must be given", missing->name);
  if (missing != nullptr)
    fail("the input '{}', of the shape {}, must be given", missing->name,
         format_declared(*missing));
  number_call(variables, network, call_number);
  return variables;
}

// A sequence that only grows does so in place, once the other results have read it.
void advance(Variables& variables, const Network& network, const Segment& segment,
             const SizeValues& sizes, const std::vector<Tensor>& outputs) {
  const Leaver leaver{variables, segment, sizes, outputs};
  std::vector<Contents> results;
  for (const auto& [variable, holds, prefix, tensors] : segment.results) {
    Contents& contents = results.emplace_back(Contents{holds});
    if (prefix && prefix != variable) contents.tensors = variables.at(*prefix).tensors;
    for (const auto& tensor : tensors) contents.tensors.push_back(std::visit(leaver, tensor));
  }
  for (auto contents = results.begin(); const Segment::Result& result : segment.results) {
    Contents& own = variables[result.variable];
    if (result.prefix != result.variable) own = {result.holds};
    std::ranges::move(contents++->tensors, std::back_inserter(own.tensors));
  }
  // A linear congruential step, so that each iteration of a loop draws other random numbers.
  Datum& number = *variables.at(network.call_number()).tensors.front();
  number_call(variables, network,
              (static_cast<std::uint32_t>(number.values().word(0)) * 1664525U) + 1013904223U);
  std::erase_if(variables, [&](const auto& each) {
    return !network.variables[each.first].is_live_at(engaged(segment.next));
  });
}

bool suits(const ModelPort& port, const Shape& shape) {
  return !port.shape || std::ranges::equal(*port.shape, shape, [](auto declared, auto given) {
    return declared == ModelPort::kFree || declared == given;
  });
}

bool is_fixed(const ModelPort& port) {
  return port.shape && std::ranges::count(*port.shape, ModelPort::kFree) == 0 &&
         !port.is_sequence && !port.is_optional;
}

std::string format_declared(const ModelPort& port) {
  std::vector<std::string> extents;
  for (std::size_t axis = 0; const std::int64_t extent : port.shape.value_or(Shape())) {
    const std::string& name = port.axis_names[axis++];
    extents.push_back(extent != ModelPort::kFree ? std::to_string(extent) : name);
    if (extents.back().empty()) extents.back() = "any";
  }
  return port.shape ? fmt::format("[{}]", fmt::join(extents, ", ")) : "any";
}

}  // namespace sporkle::model
