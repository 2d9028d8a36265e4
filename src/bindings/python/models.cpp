#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/arrays.hpp"
#include "bindings/python/operators.hpp"

namespace sporkle::python {
namespace {

namespace nb = nanobind;

using NamedArrays = std::map<std::string, Input>;
using NamedShapes = std::map<std::string, Shape>;

ModelInputs inputs_of(const NamedArrays& arrays) {
  ModelInputs inputs;
  for (const auto& [name, array] : arrays) inputs.emplace(name, view_of(array));
  return inputs;
}

ModelShapes shapes_of(const NamedShapes& shapes, const NamedArrays& arrays) {
  ModelShapes all(shapes.begin(), shapes.end());
  for (const auto& [name, array] : arrays) all.emplace(name, view_of(array));
  return all;
}

std::string string_of(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

nb::list describe(const std::vector<ModelPort>& ports) {
  nb::list rows;
  for (const ModelPort& port : ports)
    rows.append(nb::make_tuple(port.name, to_string(port.dtype), port.shape, port.axis_names,
                               port.is_sequence, port.is_optional));
  return rows;
}

nb::tuple source_of(Held<Model>& model) {
  const ModelSource source = work([&] { return model->source(); });
  nb::dict files;
  for (const auto& [location, bytes] : source.external_files)
    files[location.c_str()] = nb::bytes(bytes.data(), bytes.size());
  return nb::make_tuple(nb::bytes(source.onnx.data(), source.onnx.size()), files);
}

nb::dict run_on_arrays(Held<Model>& model, const NamedArrays& arrays, std::int64_t tile) {
  nb::dict outputs;
  for (auto& [name, array] : work([&] { return model->run(inputs_of(arrays), {.side = tile}); }))
    outputs[name.c_str()] = to_numpy(std::move(array));
  return outputs;
}

nb::dict run_on_tensors(Held<Model>& model, const std::map<std::string, Held<Tensor>*>& held,
                        const NamedArrays& arrays) {
  const auto run = [&] {
    ModelTensors inputs;
    for (const auto& [name, tensor] : held) inputs.emplace(name, **tensor);
    return model->run_tensors(inputs, inputs_of(arrays));
  };
  nb::dict outputs;
  for (auto& [name, tensor] : work(run)) outputs[name.c_str()] = Held<Tensor>(std::move(tensor));
  return outputs;
}

nb::object tiling_of(Held<Model>& model, const NamedShapes& shapes, const NamedArrays& arrays,
                     std::int64_t tile) {
  const auto tiling =
      work([&] { return model->tiling(shapes_of(shapes, arrays), {.side = tile}); });
  if (!tiling) return nb::none();
  return nb::make_tuple(nb::make_tuple(tiling->tile.height, tiling->tile.width),
                        nb::make_tuple(tiling->counts.height, tiling->counts.width),
                        tiling->is_exact, tiling->input_shapes, tiling->output_shapes);
}

// A file's texts need not be UTF-8.
nb::list metadata_of(Held<Model>& model) {
  nb::list pairs;
  for (const auto& [key, value] : model->metadata())
    pairs.append(
        nb::make_tuple(nb::bytes(key.data(), key.size()), nb::bytes(value.data(), value.size())));
  return pairs;
}

nb::dict tune_model(Held<Model>& model, const NamedShapes& shapes, const NamedArrays& arrays,
                    double seconds) {
  return run_tuner(seconds, [&](const TuneOptions& options) {
    const std::vector<ModelTuneResult> layers = model->tune(shapes_of(shapes, arrays), options);
    TuneResult total{.choice = {"model", std::to_string(layers.size()) + " distinct convolutions"},
                     .complete = true};
    for (const ModelTuneResult& layer : layers) {
      total.seconds += layer.seconds * static_cast<double>(layer.count);
      total.complete = total.complete && layer.complete;
    }
    return total;
  });
}

nb::dict fields_of(const ModelExplanation& explanation) {
  nb::list steps;
  for (const ModelExplanation::Step& step : explanation.steps) {
    steps.append(nb::make_tuple(step.name, step.operation, step.shape, step.choice.algorithm,
                                step.choice.configuration, step.seconds, step.flop_count));
  }
  nb::dict fields;
  fields["device"] = explanation.device;
  fields["steps"] = steps;
  fields["activation_bytes"] = explanation.activation_bytes;
  fields["live_bytes"] = explanation.live_bytes;
  fields["scratch_bytes"] = explanation.scratch_bytes;
  return fields;
}

nb::dict explain_model(Held<Model>& model, const NamedShapes& shapes, const NamedArrays& arrays) {
  return fields_of(work([&] { return model->explain(shapes_of(shapes, arrays)); }));
}

nb::dict benchmark_model(Held<Model>& model, const NamedShapes& shapes, const NamedArrays& arrays,
                         const NamedArrays& expected, double seconds) {
  const auto [whole, parts] = work([&] {
    return model->benchmark(shapes_of(shapes, arrays), {.seconds = seconds}, inputs_of(expected));
  });
  nb::dict fields;
  fields["seconds"] = whole.seconds;
  fields["error"] = whole.check.error;
  fields["passed"] = whole.check.passed();
  fields["flop_count"] = whole.flop_count;
  fields["byte_count"] = whole.byte_count;
  fields["parts"] = fields_of(parts);
  return fields;
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<ModelOptions>(module, "ModelOptions")
      .def(
          "__init__",
          [](ModelOptions* self, std::string_view precision, std::optional<std::string_view> dtype,
             const std::vector<std::string>& skip_passes) {
            new (self) ModelOptions{parse_precision(precision),
                                    dtype ? std::optional(parse_dtype(*dtype)) : std::nullopt,
                                    skip_passes};
          },
          nb::arg(), nb::arg().none(), nb::arg());

  using Self = Held<Model>;
  nb::class_<Self>(module, "Model")
      .def_static(
          "load",
          [](Held<Device>& device, const nb::bytes& path, const ModelOptions& options) -> Self {
            const std::string name = string_of(path);
            return work([&] { return Model(*device, name, options); });
          })
      .def_static(
          "from_source",
          [](Held<Device>& device, const nb::bytes& onnx,
             const std::map<std::string, nb::bytes>& files, const ModelOptions& options) -> Self {
            const auto source = [&] {
              ModelSource copy{string_of(onnx)};
              for (const auto& [name, bytes] : files) copy.external_files[name] = string_of(bytes);
              return copy;
            }();
            return work([&] { return Model::from_source(*device, source, options); });
          })
      .def("source", source_of)
      .def("inputs", [](Self& self) { return describe(self->inputs()); })
      .def("outputs", [](Self& self) { return describe(self->outputs()); })
      .def("metadata", metadata_of)
      .def("with_outputs",
           [](Self& self, const std::vector<std::string>& names) -> Self {
             return work([&] { return self->with_outputs(names); });
           })
      .def("tiling", tiling_of)
      .def("run", run_on_arrays)
      .def("run_tensors", run_on_tensors)
      .def("tune", tune_model)
      .def("explain", explain_model)
      .def("benchmark", benchmark_model)
      .def("stream",
           [](Self& self, const NamedArrays& fixed, const std::vector<Held<Device>*>& devices,
              int depth) -> Held<OpenStream> {
             return work([&] {
               return OpenStream{self->stream(inputs_of(fixed), stream_options(devices, depth))};
             });
           });
}

}  // namespace sporkle::python
