#include "runtime/model/optimised_model.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"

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

void require_unchanged(const ModelPort& port, const Constant& given, const Constant& stored) {
  for (std::int64_t index = 0; index < given.size(); ++index) {
    if (given.at(index) != stored.at(index)) {
      fail("the input '{}' is {}, which cannot hold {:.0f}", port.name, to_string(port.dtype),
           given.at(index));
    }
  }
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
  Constant stored(converted(*values, port.dtype));
  if (!is_float(port.dtype) && port.dtype != DType::boolean)
    require_unchanged(port, Constant(Array(*values)), stored);
  return stored;
}

// Each variant folds the same weights again.
void share_constants(Schedule& schedule, const Schedule& earlier) {
  std::multimap<Shape, const Constant*> by_shape;
  for (const Storage& storage : earlier.storages) {
    if (storage.constant) by_shape.emplace(storage.constant->shape(), &*storage.constant);
  }
  for (Storage& storage : schedule.storages) {
    if (!storage.constant || storage.bytes() < 4 * kKiB) continue;
    const auto [first, end] = by_shape.equal_range(storage.constant->shape());
    const auto equal = std::find_if(first, end, [&](const auto& entry) {
      const void* const own = storage.constant->view().data();
      const void* const other = entry.second->view().data();
      return entry.second->dtype() == storage.dtype &&
             (own == other || std::memcmp(own, other, storage.bytes()) == 0);
    });
    if (equal != end) storage.constant = *equal->second;
  }
}

}  // namespace

std::string key_of(const Signature& signature) {
  std::string key;
  for (const auto& given : signature | std::views::values) {
    const auto* const values = std::get_if<Constant>(&given);
    key += values != nullptr ? fmt::format(" ({})", values->digest())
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

std::shared_ptr<const Schedule> OptimisedModel::schedule_for(const Signature& signature) const {
  const std::string key = key_of(signature);
  const std::scoped_lock lock(mutex_);
  return schedules_.find_or_make(key, [&] {
    const auto schedule = std::make_shared<Schedule>(
        optimise(lower(network_, signature, runs_pass(options_, "fold-constants")), options_));
    if (const auto earlier = newest_.lock()) share_constants(*schedule, *earlier);
    newest_ = schedule;
    return schedule;
  });
}

Ports OptimisedModel::ports(const Signature& signature) const {
  const auto schedule = schedule_for(signature);
  Ports ports;
  for (const auto& [name, shape, dtype, slot, constant] : schedule->inputs)
    ports.inputs.push_back({name, shape, dtype, slot});
  for (const auto& [name, shape, dtype, slot, constant] : schedule->outputs)
    ports.outputs.push_back({name, shape, dtype, slot, constant});
  return ports;
}

std::vector<Layer> OptimisedModel::layers(const Signature& signature) const {
  const auto schedule = schedule_for(signature);
  std::vector<Layer> layers;
  for (const Task& task : schedule->tasks) {
    const conv::Problem* const problem = task.problem();
    if (problem == nullptr) continue;
    auto known = std::ranges::find(layers, *problem, &Layer::problem);
    if (known == layers.end()) known = layers.insert(known, {*problem, task.name, 0});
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
