#include "api/model/state.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "api/context_state.hpp"
#include "core/elements.hpp"
#include "core/shape.hpp"

namespace sporkle::detail {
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

void require_unchanged(const ModelPort& port, const model::Constant& given,
                       const model::Constant& stored) {
  for (std::int64_t index = 0; index < given.size(); ++index) {
    if (given.at(index) != stored.at(index)) {
      fail("the input '{}' is {}, which cannot hold {:.0f}", port.name, to_string(port.dtype),
           given.at(index));
    }
  }
}

std::variant<Shape, model::Constant> bind(const ModelPort& port,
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
  model::Constant stored(model::converted(*values, port.dtype));
  if (!is_float(port.dtype) && port.dtype != DType::boolean)
    require_unchanged(port, model::Constant(Array(*values)), stored);
  return stored;
}

// Each variant folds the same weights again.
void share_constants(model::Schedule& schedule, const model::Schedule& earlier) {
  std::multimap<Shape, const model::Constant*> by_shape;
  for (const model::Storage& storage : earlier.storages) {
    if (storage.constant) by_shape.emplace(storage.constant->shape(), &*storage.constant);
  }
  for (model::Storage& storage : schedule.storages) {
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

ModelState::ModelState(Device own, std::string file, model::onnx::Document document,
                       ModelOptions given)
    : device(std::move(own)),
      automatic(Access::automatic(device)),
      name(std::move(file)),
      options(std::move(given)),
      network(about(name, [&] { return model::Network(std::move(document)); })) {
  model::require_valid(options);
  explaining([this] { check_declared_shapes(); });
}

// Where sizes are free, exporters and editors leave stale ones on the outputs.
void ModelState::check_declared_shapes() {
  if (!network.parameters.empty() || !std::ranges::all_of(network.inputs, is_fixed)) return;
  const auto variant = variant_for(ModelShapes());
  for (std::size_t index = 0; const ModelPort& output : network.outputs) {
    if (const Shape& shape = variant->schedule.outputs[index++].shape; !suits(output, shape)) {
      fail("the output '{}' is declared as {}, and is {}", output.name, format_declared(output),
           format_shape(shape));
    }
  }
}

model::Signature ModelState::signature_of(const ModelShapes& inputs,
                                          const ModelInputs& fixed) const {
  const auto require_known = [&](const std::string& given) {
    if (std::ranges::count(network.inputs, given, &ModelPort::name) == 0) {
      fail("there is no input '{}'; the inputs are: {}", given,
           fmt::join(network.inputs | std::views::transform(&ModelPort::name), ", "));
    }
  };
  std::ranges::for_each(inputs | std::views::keys, require_known);
  std::ranges::for_each(fixed | std::views::keys, require_known);

  model::Signature signature;
  for (const ModelPort& port : network.inputs) {
    const bool is_parameter = network.parameters.contains(port.name);
    if (fixed.contains(port.name)) {
      signature.emplace(port.name, bind(port, fixed.at(port.name), true));
    } else if (inputs.contains(port.name)) {
      signature.emplace(port.name, bind(port, inputs.at(port.name), is_parameter));
    } else if (is_fixed(port) && !is_parameter) {
      signature.emplace(port.name, port.shape.value_or(Shape()));
    } else {
      fail("the input '{}', of the shape {}, must be given", port.name, format_declared(port));
    }
  }
  return signature;
}

std::shared_ptr<const ModelVariant> ModelState::variant_for(const model::Signature& signature) {
  std::string key = fmt::format("model {}", serial_);
  for (const auto& given : signature | std::views::values) {
    const auto* const values = std::get_if<model::Constant>(&given);
    key += values != nullptr ? fmt::format(" ({})", values->digest())
                             : format_shape(std::get<Shape>(given));
  }
  const std::scoped_lock lock(variants_mutex_);
  return variants_.find_or_make(key, [&] {
    const auto variant = std::make_shared<ModelVariant>(
        key, signature, model::schedule_for(network, signature, options));
    if (const auto earlier = newest_.lock()) share_constants(variant->schedule, earlier->schedule);
    newest_ = variant;
    return variant;
  });
}

std::shared_ptr<const model::Assembly> ModelState::assembly_for(const ModelVariant& variant,
                                                                const Device& on) {
  DeviceState& state = Access::state(on);
  std::unique_lock finding(sites_mutex_);
  Site& site = sites_.try_emplace(&state, on).first->second;
  finding.unlock();
  const std::scoped_lock lock(site.mutex);
  return site.assemblies.find_or_make(variant.key, [&] {
    return std::make_shared<const model::Assembly>(
        model::assemble(variant.schedule, state.tuner, site.weights));
  });
}

void ModelState::forget_assemblies() {
  std::vector<Site*> sites;
  std::unique_lock listing(sites_mutex_);
  for (Site& site : sites_ | std::views::values) sites.push_back(&site);
  listing.unlock();
  for (Site* const site : sites) {
    const std::scoped_lock lock(site->mutex);
    site->assemblies.erase_if([](const auto& /*assembly*/) { return true; });
  }
}

// The job outlives the model, but is weighed only during its calls.
std::shared_ptr<schedule::Job> ModelState::job_for(const ModelVariant& variant) {
  const auto estimate = [this, signature = variant.signature](const hal::Adapter& adapter,
                                                              const std::string& key,
                                                              hal::DiskCache& cache) {
    return outlook_of(variant_for(signature)->schedule, adapter, key, cache);
  };
  return automatic->chooser().job(variant.key, estimate);
}

schedule::Chooser::Holds ModelState::holds() {
  return [this](const hal::Adapter& adapter) {
    const std::scoped_lock lock(sites_mutex_);
    return std::ranges::any_of(sites_ | std::views::values, [&](const Site& site) {
      return site.device.info().id == adapter.info.id;
    });
  };
}

}  // namespace sporkle::detail
