#include <algorithm>
#include <ranges>

#include "bindings/c/handles.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): C names it.
struct sporkle_model {
  sporkle::Model model;
  sporkle::TileOptions tiles{};
};

namespace {

using namespace sporkle;
using namespace sporkle::c;

using NamedArguments = std::map<std::string, sporkle_argument>;

// One without a name is the port in its place.
NamedArguments by_name(const std::vector<ModelPort>& ports, const sporkle_argument* given,
                       std::int32_t count, std::string_view role) {
  NamedArguments named;
  for (const sporkle_argument& argument : list_of(given, count, "list of arguments")) {
    if (argument.name == nullptr && named.size() >= ports.size())
      throw InputError(fmt::format("the model has {} {}s; got {}", ports.size(), role, count));
    const std::string name = argument.name != nullptr ? argument.name : ports[named.size()].name;
    if (std::ranges::count(ports, name, &ModelPort::name) == 0)
      throw InputError(fmt::format("the model has no {} '{}'", role, name));
    if ((argument.array == nullptr) == (argument.tensor == nullptr))
      throw InputError(fmt::format("the {} '{}' needs either an array or a tensor", role, name));
    if (argument.flags != 0)
      throw InputError(fmt::format("the {} '{}' takes no flags", role, name));
    if (!named.emplace(name, argument).second)
      throw InputError(fmt::format("the {} '{}' is given twice", role, name));
  }
  return named;
}

ModelShapes shapes_in(const Model& model, const sporkle_argument* given, std::int32_t count) {
  ModelShapes shapes;
  for (const auto& [name, argument] : by_name(model.inputs(), given, count, "input")) {
    if (argument.tensor != nullptr) {
      shapes.emplace(name, argument.tensor->tensor.shape());
    } else if (argument.array->data == nullptr) {
      shapes.emplace(name, shape_of(argument.array, "input"));
    } else {
      shapes.emplace(name, view_of(argument.array, "input"));
    }
  }
  return shapes;
}

ModelInputs arrays_in(const NamedArguments& arguments) {
  ModelInputs arrays;
  for (const auto& [name, argument] : arguments) {
    if (argument.array == nullptr)
      throw InputError(fmt::format("'{}' must be an array here", name));
    arrays.emplace(name, view_of(argument.array, "input"));
  }
  return arrays;
}

ModelTensors tensors_in(const NamedArguments& arguments) {
  ModelTensors tensors;
  for (const auto& [name, argument] : arguments) {
    if (argument.tensor == nullptr)
      throw InputError(fmt::format("'{}' must be a tensor here", name));
    tensors.emplace(name, argument.tensor->tensor);
  }
  return tensors;
}

const ModelPort& port_at(const std::vector<ModelPort>& ports, std::int32_t number) {
  if (number < 0 || number >= std::ssize(ports))
    throw InputError(fmt::format("there are {}, counted from 0; got {}", ports.size(), number));
  return ports[static_cast<std::size_t>(number)];
}

void describe_port(const std::vector<ModelPort>& ports, std::int32_t number, const char** name,
                   sporkle_array* description) {
  const ModelPort& port = port_at(ports, number);
  if (name != nullptr) *name = port.name.c_str();
  if (description == nullptr) return;
  *description = {nullptr, static_cast<std::int32_t>(port.dtype),
                  port.shape ? static_cast<std::int32_t>(port.shape->size()) : -1,
                  port.shape ? port.shape->data() : nullptr, nullptr};
}

}  // namespace

sporkle_status sporkle_model_load(const sporkle_device* device, const char* path,
                                  const sporkle_model_options* options, sporkle_model** model) {
  return create(model, [&] {
    return sporkle_model{
        Model(required(device, "device").device, &required(path, "path"), options_of(options)),
        tiles_of(options)};
  });
}

sporkle_status sporkle_model_with_outputs(const sporkle_model* model, const char* const* names,
                                          int32_t count, sporkle_model** part) {
  return create(part, [&] {
    std::vector<std::string> chosen;
    for (const char* const name : list_of(names, count, "list of names"))
      chosen.emplace_back(&required(name, "output's name"));
    return sporkle_model{required(model, "model").model.with_outputs(chosen), model->tiles};
  });
}

sporkle_status sporkle_model_metadata(const sporkle_model* model, const char* key,
                                      const char** value) {
  return guarded([&] {
    const auto& metadata = required(model, "model").model.metadata();
    const auto found = metadata.find(&required(key, "key"));
    required(value, "place for the value") =
        found != metadata.end() ? found->second.c_str() : nullptr;
  });
}

sporkle_status sporkle_model_metadata_key(const sporkle_model* model, int32_t number,
                                          const char** key) {
  return guarded([&] {
    const auto& metadata = required(model, "model").model.metadata();
    const bool exists = number >= 0 && number < std::ssize(metadata);
    required(key, "place for the key") =
        exists ? std::next(metadata.begin(), number)->first.c_str() : nullptr;
  });
}

void sporkle_model_free(sporkle_model* model) {
  delete model;
}

sporkle_status sporkle_model_count(const sporkle_model* model, int32_t* inputs, int32_t* outputs) {
  return guarded([&] {
    const Model& own = required(model, "model").model;
    if (inputs != nullptr) *inputs = static_cast<std::int32_t>(own.inputs().size());
    if (outputs != nullptr) *outputs = static_cast<std::int32_t>(own.outputs().size());
  });
}

sporkle_status sporkle_model_describe_input(const sporkle_model* model, int32_t number,
                                            const char** name, sporkle_array* description) {
  return guarded(
      [&] { describe_port(required(model, "model").model.inputs(), number, name, description); });
}

sporkle_status sporkle_model_describe_output(const sporkle_model* model, int32_t number,
                                             const char** name, sporkle_array* description) {
  return guarded(
      [&] { describe_port(required(model, "model").model.outputs(), number, name, description); });
}

sporkle_status sporkle_model_output_shape(const sporkle_model* model,
                                          const sporkle_argument* inputs, int32_t count,
                                          int32_t number, int64_t* shape, int32_t capacity,
                                          int32_t* rank) {
  return guarded([&] {
    const Model& own = required(model, "model").model;
    const ModelShapes shapes = shapes_in(own, inputs, count);
    const std::string& name = port_at(own.outputs(), number).name;
    const bool asks_for_tiles = model->tiles.side != TileOptions::kWhenNeeded;
    const auto tiling =
        asks_for_tiles ? own.with_outputs({name}).tiling(shapes, model->tiles) : std::nullopt;
    const Shape extents = (tiling ? tiling->output_shapes : own.output_shapes(shapes)).at(name);
    if (std::ssize(extents) > capacity)
      throw InputError(fmt::format("the output has {} axes, and there is room for {}",
                                   extents.size(), capacity));
    std::ranges::copy(extents, &required(shape, "place for the shape"));
    required(rank, "place for the rank") = static_cast<std::int32_t>(extents.size());
  });
}

sporkle_status sporkle_model_run(const sporkle_model* model, const sporkle_argument* inputs,
                                 int32_t input_count, const sporkle_argument* outputs,
                                 int32_t output_count) {
  return guarded([&] {
    const Model& own = required(model, "model").model;
    const NamedArguments given = by_name(own.inputs(), inputs, input_count, "input");
    const NamedArguments wanted = by_name(own.outputs(), outputs, output_count, "output");
    if (wanted.empty()) throw InputError("no output is asked for");
    const auto names = std::views::keys(wanted);
    const bool wants_all = wanted.size() == own.outputs().size();
    const Model part = wants_all ? own : own.with_outputs({names.begin(), names.end()});
    if (wanted.begin()->second.tensor != nullptr) {
      NamedArguments on_device = given;
      NamedArguments on_host = given;
      std::erase_if(on_device, [](const auto& each) { return each.second.tensor == nullptr; });
      std::erase_if(on_host, [](const auto& each) { return each.second.array == nullptr; });
      part.run_into(tensors_in(wanted), tensors_in(on_device), arrays_in(on_host));
      return;
    }
    const std::map<std::string, Array> results = part.run(arrays_in(given), model->tiles);
    std::vector<std::pair<Destination, const Array*>> copies;
    for (const auto& [name, argument] : wanted) {
      const Array& result = results.at(name);
      copies.emplace_back(destination_of(argument.array, result.shape(), result.dtype()), &result);
    }
    for (const auto& [place, result] : copies) place.fill_from(result->data());
  });
}

sporkle_status sporkle_model_tune(sporkle_model* model, const sporkle_argument* inputs,
                                  int32_t count, double seconds) {
  return guarded([&] {
    Model& own = required(model, "model").model;
    own.tune(shapes_in(own, inputs, count), {.seconds = seconds});
  });
}

sporkle_status sporkle_model_stream(const sporkle_model* model, const sporkle_argument* fixed,
                                    int32_t count, const sporkle_device* const* devices,
                                    int32_t device_count, int32_t depth, sporkle_stream** stream) {
  return create(stream, [&] {
    const Model& own = required(model, "model").model;
    return own.stream(arrays_in(by_name(own.inputs(), fixed, count, "input")),
                      stream_options(devices, device_count, depth));
  });
}
