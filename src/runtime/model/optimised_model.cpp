#include "runtime/model/optimised_model.hpp"

#include <algorithm>

#include <ranges>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"
#include "graph/symbols.hpp"

namespace sporkle::model {
namespace {

std::string format_declared(const ModelPort& port) {
  std::vector<std::string> extents;
  for (std::size_t axis = 0; const std::int64_t extent : port.shape.value_or(Shape())) {
    const std::string& name = port.axis_names[axis++];
    extents.push_back(extent != ModelPort::kFree ? std::to_string(extent) : name);
    if (extents.back().empty()) extents.back() = "any";
  }
  return port.shape ? fmt::format("[{}]", fmt::join(extents, ", ")) : "any";
}

bool is_fixed(const ModelPort& port) {
  return port.shape && std::ranges::count(*port.shape, ModelPort::kFree) == 0;
}

bool suits(const ModelPort& port, const Shape& shape) {
  return !port.shape || std::ranges::equal(*port.shape, shape, [](auto declared, auto given) {
    return declared == ModelPort::kFree || declared == given;
  });
}

std::variant<Shape, Constant> checked_input(const ModelPort& port,
                                            const std::variant<Shape, ArrayView>& given,
                                            bool is_constant) {
  const auto* const values = std::get_if<ArrayView>(&given);
  const Shape& shape = values != nullptr ? values->shape() : std::get<Shape>(given);
  if (!suits(port, shape)) {
    fail("the input '{}' must have the shape {}; got {}", port.name, format_declared(port),
         format_shape(shape));
  }
  if (!is_constant) return shape;
  if (values == nullptr)
    fail(
        "the values of the input '{}' decide shapes or indices, so they must be given, on the host",
        port.name);
  if (is_float(values->dtype()) && !is_float(port.dtype))
    fail("the input '{}' is {}; got {}", port.name, to_string(port.dtype),
         to_string(values->dtype()));
  return Constant::named_by_contents(
      converted_exactly(*values, port.dtype, fmt::format("the input '{}'", port.name)));
}

}  // namespace

std::string key_of(const Signature& signature) {
  std::string key;
  for (const auto& given : signature | std::views::values) {
    const auto* const values = std::get_if<Constant>(&given);
    key += values != nullptr ? fmt::format(" ({})", values->origin())
                             : format_shape(std::get<Shape>(given));
  }
  return key;
}

OptimisedModel::OptimisedModel(onnx::Document document, ModelOptions options)
    : options_(std::move(options)), network_(std::move(document)) {
  require_valid(options_);
  check_declared_shapes();
}

// Where sizes are free, exporters and editors leave stale ones on the outputs.
void OptimisedModel::check_declared_shapes() const {
  if (!network_.parameters.empty() || !std::ranges::all_of(network_.inputs, is_fixed)) return;
  const Ports found = ports(signature_of({}));
  for (std::size_t index = 0; const ModelPort& output : network_.outputs) {
    if (const Shape& shape = found.outputs[index++].shape; !suits(output, shape)) {
      fail("the output '{}' is declared as {}, and is {}", output.name, format_declared(output),
           format_shape(shape));
    }
  }
}

Signature OptimisedModel::signature_of(const ModelShapes& inputs, const ModelInputs& fixed) const {
  const auto require_known = [&](const std::string& given) {
    if (std::ranges::count(network_.inputs, given, &ModelPort::name) == 0) {
      fail("there is no input '{}'; the inputs are: {}", given,
           fmt::join(network_.inputs | std::views::transform(&ModelPort::name), ", "));
    }
  };
  std::ranges::for_each(inputs | std::views::keys, require_known);
  std::ranges::for_each(fixed | std::views::keys, require_known);

  Signature signature;
  for (const ModelPort& port : network_.inputs) {
    const bool is_parameter = network_.parameters.contains(port.name);
    if (fixed.contains(port.name)) {
      signature.emplace(port.name, checked_input(port, fixed.at(port.name), true));
    } else if (inputs.contains(port.name)) {
      signature.emplace(port.name, checked_input(port, inputs.at(port.name), is_parameter));
    } else if (is_fixed(port) && !is_parameter) {
      signature.emplace(port.name, port.shape.value_or(Shape()));
    } else {
      fail("the input '{}', of the shape {}, must be given", port.name, format_declared(port));
    }
  }
  return signature;
}

// A batch of one lets more views be reshaped in place. Where that spares steps, it gets a schedule
// of its own, before the general one.
std::vector<std::shared_ptr<const Schedule>> OptimisedModel::optimise_for(
    const Signature& signature) const {
  const auto optimised = [&](Varying varying) {
    return std::make_shared<const Schedule>(optimise(
        lower(network_, signature, runs_pass(options_, "fold-constants"), varying), options_));
  };
  const auto is_copy = [](const Task& task) {
    const auto* const chain = std::get_if<builtin::Chain>(&task.work);
    return chain != nullptr && chain->links.empty();
  };
  const auto may_be_single = [](const Schedule::Port& input) {
    return !input.shape.empty() && !input.shape[0].is_constant() && input.shape[0].hint() == 1;
  };
  const auto general = optimised(Varying::all);
  if (std::ranges::none_of(general->inputs, may_be_single) ||
      std::ranges::none_of(general->tasks, is_copy))
    return {general};
  const auto single = optimised(Varying::all_but_batches_of_one);
  if (single->tasks.size() < general->tasks.size()) return {single, general};
  return {general};
}

// The oldest schedule that suits is taken, so that a signature keeps its results' bits.
SizedSchedule OptimisedModel::schedule_for(const Signature& signature) const {
  constexpr std::size_t kMostSchedules = 16;
  const std::string form = form_of(network_, signature);
  const Shape symbols = symbol_values(network_, signature);
  const std::scoped_lock lock(mutex_);
  for (const auto& [own_form, schedule] : schedules_) {
    if (own_form != form) continue;
    if (auto sizes = schedule->symbols->evaluate(symbols)) return {schedule, std::move(*sizes)};
  }
  const auto made = optimise_for(signature);
  for (const auto& schedule : made) schedules_.emplace_back(form, schedule);
  while (schedules_.size() > kMostSchedules) schedules_.pop_front();
  const std::optional<SizeValues> sizes = made.front()->symbols->evaluate(symbols);
  ensure(sizes.has_value(), "a schedule suits the signature that it was made for");
  return {made.front(), sizes.value_or(SizeValues())};
}

Ports OptimisedModel::ports(const Signature& signature) const {
  const auto [schedule, sizes, segment] = schedule_for(signature);
  Ports ports;
  for (const auto& [name, shape, dtype, slot] : schedule->inputs)
    ports.inputs.push_back({name, sizes(shape), dtype, slot});
  for (const auto& [name, shape, dtype, slot] : schedule->outputs)
    ports.outputs.push_back({name, sizes(shape), dtype, slot});
  return ports;
}

// Layers that may differ are still one if their sizes are equal in this call.
std::vector<Layer> OptimisedModel::layers(const Signature& signature) const {
  const auto [schedule, sizes, segment] = schedule_for(signature);
  std::vector<Layer> layers;

  for (const Task& task : schedule->tasks) {
    if (task.layer() == nullptr) continue;
    const LayerProblem problem = task.layer()->at(sizes);
    auto known = std::ranges::find(layers, problem, &Layer::problem);
    if (known == layers.end()) known = layers.insert(known, {problem, task.name, 0});
    ++known->count;
  }
  return layers;
}

std::unique_ptr<OptimisedModel> OptimisedModel::without_passes() const {
  ModelOptions plain{.skip_passes = optional_passes()};
  std::erase(plain.skip_passes, "reuse-memory");
  return std::make_unique<OptimisedModel>(network_, plain);
}

}  // namespace sporkle::model
