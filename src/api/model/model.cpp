#include "sporkle/model.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "api/operands.hpp"

#include "runtime/model_executable.hpp"
#include "runtime/operation/tuning.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"

namespace sporkle {
namespace {

using detail::ModelExecutable;

std::shared_ptr<ModelExecutable> load(const Device& device, const std::string& name,
                                      model::onnx::Document document, const ModelOptions& options) {
  return make_process_local<ModelExecutable>(device, name, about(name, [&] {
                                               return std::make_shared<const model::OptimisedModel>(
                                                   std::move(document), options);
                                             }));
}

// Unlike a question about shapes, a run needs even the inputs whose shapes the model fixes.
ModelExecutable::Call signature_to_run(ModelExecutable& executable, const ModelShapes& inputs) {
  ModelExecutable::Call signature = executable.signature_of(inputs);
  for (const ModelPort& port : executable.model().network().inputs) {
    if (!inputs.contains(port.name)) fail("the input '{}' must be given", port.name);
  }
  return signature;
}

ModelExecutable::Call signature_to_run(ModelExecutable& executable, const ModelTensors& inputs) {
  ModelShapes shapes;
  for (const auto& [name, tensor] : inputs) shapes.emplace(name, tensor.shape());
  return signature_to_run(executable, shapes);
}

const Tensor* first_of(const ModelTensors& tensors) {
  return tensors.empty() ? nullptr : &tensors.begin()->second;
}

const Tensor& checked(const model::Port& port, const ModelTensors& given, std::string_view role,
                      const Device& device) {
  const auto found = given.find(port.name);
  if (found == given.end()) fail("the {} '{}' must be given", role, port.name);
  const Tensor& tensor = found->second;
  if (tensor.device() != device || tensor.shape() != port.shape || tensor.dtype() != port.dtype) {
    const std::string name = fmt::format("{} '{}'", role, port.name);
    detail::require_on(device, tensor, "tensors", name);
    conv::validate_like_output("tensors", name, detail::type_of(tensor), {port.shape, port.dtype});
  }
  return tensor;
}

void run_on_tensors(ModelExecutable& executable, const ModelExecutable::Call& signature,
                    const Device& device, const ModelTensors& outputs, const ModelTensors& inputs) {
  const model::Ports& ports = signature->named;
  detail::HostProgram program(device);
  for (const model::Port& port : ports.inputs)
    program.place(port.slot, checked(port, inputs, "input", device), false);
  for (const model::Port& port : ports.outputs) {
    const Tensor& tensor = checked(port, outputs, "output", device);
    if (program.has(tensor)) fail("the output '{}' must be a tensor of its own", port.name);
    program.place(port.slot, tensor, true);
  }
  if (outputs.size() > ports.outputs.size())
    fail("it has {} outputs; got {}", ports.outputs.size(), outputs.size());
  executable.run(signature, device, program);
}

detail::StreamPlan plan_batches(ModelExecutable& executable, const ModelExecutable::Call& signature,
                                const Device& device) {
  return executable.plan_stream(signature, device, false, [&executable, signature, device] {
    const std::size_t steps = executable.explain(*signature, device).steps.size();
    return Explanation{device.info().id, {"model", fmt::format("{} steps", steps)}, "", {}};
  });
}

}  // namespace

Model::Model(std::shared_ptr<ModelExecutable> state) : state_(std::move(state)) {}

Model::Model(const Device& device, const std::filesystem::path& path, const ModelOptions& options)
    : state_(load(device, path.string(), model::onnx::read_document(path), options)) {}

Model Model::from_source(const Device& device, ModelSource source, const ModelOptions& options) {
  return Model(load(device, "model", model::onnx::decode_document(std::move(source)), options));
}

ModelSource Model::source() const {
  return state_->model().network().source();
}

const std::vector<std::string>& Model::external_files() const {
  return state_->model().network().external_files;
}

const std::vector<ModelPort>& Model::inputs() const {
  return state_->model().network().inputs;
}

const std::vector<ModelPort>& Model::outputs() const {
  return state_->model().network().outputs;
}

std::map<std::string, Shape> Model::output_shapes(const ModelShapes& inputs) const {
  return state_->explaining([&] {
    const auto signature = state_->signature_of(inputs);
    std::map<std::string, Shape> shapes;
    for (const auto& port : signature->named.outputs) shapes.emplace(port.name, port.shape);
    return shapes;
  });
}

std::map<std::string, Array> Model::run(const ModelInputs& inputs) const {
  return state_->explaining([&] {
    detail::refuse_while_recording("a call on host arrays");
    return state_->run(signature_to_run(*state_, ModelShapes(inputs.begin(), inputs.end())),
                       inputs);
  });
}

ModelTensors Model::run_tensors(const ModelTensors& inputs) const {
  return state_->explaining([&] {
    const auto signature = signature_to_run(*state_, inputs);
    const Device device = state_->beside(first_of(inputs));
    ModelTensors outputs;
    for (const auto& port : signature->named.outputs)
      outputs.emplace(port.name, detail::uninitialised(device, port.shape, port.dtype));
    run_on_tensors(*state_, signature, device, outputs, inputs);
    return outputs;
  });
}

void Model::run_into(const ModelTensors& outputs, const ModelTensors& inputs) const {
  state_->explaining([&] {
    const auto signature = signature_to_run(*state_, inputs);
    run_on_tensors(*state_, signature, state_->beside(first_of(outputs)), outputs, inputs);
  });
}

Stream Model::stream(const ModelInputs& fixed, const StreamOptions& options) const {
  return state_->explaining([&] {
    const auto is_open = [&](const ModelPort& port) { return !fixed.contains(port.name); };
    if (const auto open = std::ranges::count_if(inputs(), is_open); open != 1)
      fail("a stream takes one input in batches, and the others must be fixed; {} are not", open);
    const ModelPort& batch = *std::ranges::find_if(inputs(), is_open);
    const auto copies = std::make_shared<std::map<std::string, Array>>();
    for (const auto& [name, values] : fixed) copies->emplace(name, Array(values));

    const DType stored = model::port_dtype(batch);
    const auto planner = [state = state_, copies, &batch, stored](const Device& device,
                                                                  const Shape& shape, DType dtype) {
      return state->explaining([&] {
        if (dtype != stored) fail("a batch is {}; got {}", to_string(stored), to_string(dtype));
        return plan_batches(
            *state, state->signature_of({{batch.name, shape}}, {copies->begin(), copies->end()}),
            device);
      });
    };
    return detail::Access::make(make_process_local<detail::StreamState>(
        planner, [stored](const ArrayView& /*batch*/) { return stored; }, state_->device(),
        options));
  });
}

std::vector<ModelTuneResult> Model::tune(const ModelShapes& inputs, const TuneOptions& options) {
  return state_->explaining([&] {
    const auto signature = state_->signature_of(inputs);
    const std::vector<model::Layer> layers = state_->model().layers(signature->inputs);
    std::vector<detail::TuneJob> jobs;
    jobs.reserve(layers.size());
    for (const model::Layer& layer : layers) {
      const auto job_for = [&](const auto& problem) {
        return detail::tune_job_for(state_->device(), problem, layer.name);
      };
      jobs.push_back(std::visit(job_for, layer.problem));
    }
    std::vector<ModelTuneResult> results;
    for (const TuneResult& result : detail::tune_jobs(jobs, options))
      results.push_back({result, layers[results.size()].name, layers[results.size()].count});
    state_->forget_choices(*signature);
    return results;
  });
}

ModelExplanation Model::explain(const ModelShapes& inputs) const {
  return state_->explaining([&] {
    const auto signature = state_->signature_of(inputs);
    return state_->explain(*signature, state_->beside(nullptr));
  });
}

}  // namespace sporkle
