#include "sporkle/model.hpp"

#include <algorithm>
#include <deque>
#include <ranges>

#include "api/context_state.hpp"
#include "api/model/state.hpp"
#include "api/operands.hpp"
#include "api/stream_state.hpp"
#include "api/tune.hpp"
#include "core/elements.hpp"

namespace sporkle {
namespace detail {
namespace {

using Port = model::Schedule::Port;

template <class Given>
void require_all(const model::Network& network, const Given& inputs) {
  for (const ModelPort& port : network.inputs) {
    if (!inputs.contains(port.name)) fail("the input '{}' must be given", port.name);
  }
}

std::shared_ptr<const ModelVariant> variant_of(ModelState& state, const ModelTensors& inputs) {
  ModelShapes shapes;
  for (const auto& [name, tensor] : inputs) shapes.emplace(name, tensor.shape());
  const model::Signature signature = state.signature_of(shapes);
  require_all(state.network, inputs);
  return state.variant_for(signature);
}

Device device_beside(const ModelState& state, const ModelTensors& tensors) {
  return state.automatic != nullptr && !tensors.empty() ? tensors.begin()->second.device()
                                                        : Access::fixed(state.device);
}

void run_on_tensors(ModelState& state, const ModelVariant& variant, const Device& device,
                    const ModelTensors& outputs, const ModelTensors& inputs) {
  Tensors tensors{};
  const auto place = [&](const Port& port, const ModelTensors& given, std::string_view role) {
    const std::string name = fmt::format("{} '{}'", role, port.name);
    if (!given.contains(port.name)) fail("the {} must be given", name);
    const Tensor* const tensor = require_on(device, &given.at(port.name), "tensors", name);
    conv::validate_like_output("tensors", name, type_of(*tensor), {port.shape, port.dtype});
    return tensor;
  };
  for (const Port& port : variant.schedule.inputs)
    tensors.at(port.slot) = place(port, inputs, "input");
  std::vector<const Tensor*> written;
  for (const Port& port : variant.schedule.outputs) {
    const Tensor* const tensor = place(port, outputs, "output");
    if (std::ranges::count(buffers_of(tensors), Access::state(*tensor).buffer.get()) > 0)
      fail("the output '{}' must be a tensor of its own", port.name);
    written.push_back(tensors.at(port.slot) = tensor);
  }
  if (outputs.size() > written.size())
    fail("it has {} outputs; got {}", written.size(), outputs.size());
  for (const Port& port : variant.schedule.outputs) {
    if (port.constant) store(*tensors.at(port.slot), port.constant->view());
  }
  launch(state.assembly_for(variant, device)->plan, plan::Plan::Phases::run, device, tensors,
         written);
}

StreamPlan plan_batches(ModelState& state, const ModelVariant& variant, const Device& device) {
  const auto assembly = state.assembly_for(variant, device);
  const auto routine = std::make_shared<schedule::Routine>();
  routine->plan = assembly->plan;
  for (const Port& port : variant.schedule.inputs)
    routine->ports.push_back({port.slot, hal::Memory::upload, port.shape, port.dtype});
  for (const Port& port : variant.schedule.outputs) {
    if (port.constant) fail("a stream's outputs must be real; '{}' is not", port.name);
    routine->ports.push_back({port.slot, hal::Memory::download, port.shape, port.dtype});
  }
  routine->flops += static_cast<double>(routine->ports.front().bytes());
  for (const ModelExplanation::Step& step : assembly->explanation.steps)
    routine->flops += step.flop_count;
  Explanation explanation;
  explanation.device = device.info().id;
  explanation.choice = {"model", fmt::format("{} steps", assembly->explanation.steps.size())};
  return {routine, explanation};
}

}  // namespace

std::map<std::string, Array> run_assembly(const model::Schedule& schedule,
                                          const model::Assembly& assembly, const Device& device,
                                          const ModelInputs& inputs) {
  const bool is_host = runtime_of(device).capabilities().is_host;
  std::deque<Tensor> held;
  Tensors tensors{};
  for (const Port& port : schedule.inputs)
    tensors.at(port.slot) = &held.emplace_back(lend(device, inputs.at(port.name), port.dtype));
  std::map<std::string, Array> results;
  for (const Port& port : schedule.outputs) {
    Array result =
        port.constant ? Array(port.constant->view()) : Access::make(device, port.shape, port.dtype);
    if (!port.constant) {
      tensors.at(port.slot) = &held.emplace_back(is_host ? lend(device, result.view(), port.dtype)
                                                         : device.empty(port.shape, port.dtype));
    }
    results.emplace(port.name, std::move(result));
  }
  const plan::Operands buffers = buffers_of(tensors);
  assembly.plan->submit(buffers);
  for (const Port& port : schedule.outputs) {
    if (!port.constant && !is_host)
      runtime_of(device).read(*buffers.at(port.slot), results.at(port.name));
  }
  return results;
}

}  // namespace detail

Model::Model(std::shared_ptr<detail::ModelState> state) : state_(std::move(state)) {}

Model::Model(const Device& device, const std::filesystem::path& path, const ModelOptions& options)
    : state_(make_process_local<detail::ModelState>(device, path.string(),
                                                    model::onnx::read_document(path), options)) {}

Model Model::from_source(const Device& device, ModelSource source, const ModelOptions& options) {
  return Model(make_process_local<detail::ModelState>(
      device, "model", model::onnx::decode_document(std::move(source)), options));
}

ModelSource Model::source() const {
  return state_->network.source();
}

const std::vector<std::string>& Model::external_files() const {
  return state_->network.external_files;
}

const std::vector<ModelPort>& Model::inputs() const {
  return state_->network.inputs;
}

const std::vector<ModelPort>& Model::outputs() const {
  return state_->network.outputs;
}

std::map<std::string, Shape> Model::output_shapes(const ModelShapes& inputs) const {
  return state_->explaining([&] {
    const auto variant = state_->variant_for(inputs);
    std::map<std::string, Shape> shapes;
    for (const auto& port : variant->schedule.outputs) shapes.emplace(port.name, port.shape);
    return shapes;
  });
}

std::map<std::string, Array> Model::run(const ModelInputs& inputs) const {
  return state_->explaining([&] {
    detail::refuse_while_recording("a call on host arrays");
    const model::Signature signature = state_->signature_of({inputs.begin(), inputs.end()});
    detail::require_all(state_->network, inputs);
    const auto variant = state_->variant_for(signature);
    std::map<std::string, Array> results;
    const auto call = [&](const Device& device, const schedule::Pick& /*pick*/) {
      results = detail::run_assembly(variant->schedule, *state_->assembly_for(*variant, device),
                                     device, inputs);
    };
    if (state_->automatic == nullptr) {
      call(state_->device, {});
    } else {
      state_->automatic->run(*state_->job_for(*variant), state_->holds(), call);
    }
    return results;
  });
}

ModelTensors Model::run_tensors(const ModelTensors& inputs) const {
  return state_->explaining([&] {
    const auto variant = detail::variant_of(*state_, inputs);
    const Device device = detail::device_beside(*state_, inputs);
    ModelTensors outputs;
    for (const auto& port : variant->schedule.outputs)
      outputs.emplace(port.name, device.empty(port.shape, port.dtype));
    detail::run_on_tensors(*state_, *variant, device, outputs, inputs);
    return outputs;
  });
}

void Model::run_into(const ModelTensors& outputs, const ModelTensors& inputs) const {
  state_->explaining([&] {
    detail::run_on_tensors(*state_, *detail::variant_of(*state_, inputs),
                           detail::device_beside(*state_, outputs), outputs, inputs);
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

    const DType stored = storage_dtype(batch.dtype);
    const auto planner = [state = state_, copies, &batch, stored](const Device& device,
                                                                  const Shape& shape, DType dtype) {
      return state->explaining([&] {
        if (dtype != stored) fail("a batch is {}; got {}", to_string(stored), to_string(dtype));
        const model::Signature signature =
            state->signature_of({{batch.name, shape}}, {copies->begin(), copies->end()});
        return detail::plan_batches(*state, *state->variant_for(signature), device);
      });
    };
    return detail::Access::make(
        make_process_local<detail::StreamState>(planner, state_->device, options, stored));
  });
}

std::vector<ModelTuneResult> Model::tune(const ModelShapes& inputs, const TuneOptions& options) {
  return state_->explaining([&] {
    const auto variant = state_->variant_for(inputs);
    const std::vector<model::Layer> layers = model::layers_of(variant->schedule);
    std::vector<detail::TuneJob> jobs;
    jobs.reserve(layers.size());
    for (const auto& [problem, tasks] : layers)
      jobs.push_back({state_->device, problem, "", variant->schedule.tasks[tasks.front()].name});
    std::vector<ModelTuneResult> results;
    for (const TuneResult& result : detail::tune_jobs(jobs, options))
      results.push_back(
          {result, jobs[results.size()].name, std::ssize(layers[results.size()].tasks)});
    state_->forget_assemblies();
    if (state_->automatic != nullptr)
      state_->automatic->chooser().forget(*state_->job_for(*variant));
    return results;
  });
}

ModelExplanation Model::explain(const ModelShapes& inputs) const {
  return state_->explaining([&] {
    const auto variant = state_->variant_for(inputs);
    return state_->assembly_for(*variant, detail::Access::fixed(state_->device))->explanation;
  });
}

}  // namespace sporkle
