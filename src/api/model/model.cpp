#include "sporkle/model.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "api/operands.hpp"
#include "core/elements.hpp"
#include "onnx/summary.hpp"
#include "runtime/model_executable.hpp"
#include "runtime/operation/tuning.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"

namespace sporkle {
namespace {

using detail::ModelExecutable;
using model::Purpose;

std::shared_ptr<ModelExecutable> load(const Device& device, const std::string& name,
                                      model::onnx::Document document, const ModelOptions& options) {
  const auto shared = std::make_shared<const model::onnx::Document>(std::move(document));
  const auto optimise = [&] {
    return std::make_shared<const model::OptimisedModel>(shared, shared->outputs, options);
  };
  return make_process_local<ModelExecutable>(device, name, about(name, optimise));
}

model::Variables variables_to_run(const ModelExecutable& executable,
                                  const model::GivenInputs& inputs) {
  return executable.model().call(inputs);
}

const Tensor* first_of(const ModelTensors& tensors) {
  return tensors.empty() ? nullptr : &tensors.begin()->second;
}

// In the order of the ports.
std::vector<Tensor> checked_outputs(const model::Ports& ports, const ModelTensors& outputs,
                                    const ModelTensors& inputs, const Device& device) {
  std::set<const detail::TensorState*> taken;
  for (const Tensor& input : inputs | std::views::values)
    taken.insert(&detail::Access::state(input));
  std::vector<Tensor> all;
  for (const model::Port& port : ports.outputs) {
    const auto found = outputs.find(port.name);
    if (found == outputs.end()) fail("the output '{}' must be given", port.name);
    const Tensor& tensor = all.emplace_back(found->second);
    if (tensor.device() != device || tensor.shape() != port.shape || tensor.dtype() != port.dtype) {
      const std::string name = fmt::format("output '{}'", port.name);
      detail::require_on(device, tensor, "tensors", name);
      conv::validate_like_output("tensors", name, detail::type_of(tensor),
                                 {port.shape, port.dtype});
    }
    if (!taken.insert(&detail::Access::state(tensor)).second)
      fail("the output '{}' must be a tensor of its own", port.name);
  }
  if (outputs.size() > all.size()) fail("it has {} outputs; got {}", all.size(), outputs.size());
  return all;
}

// `outputs_for` gives the last segment's tensors.
template <class OutputsFor>
void run_on_tensors(ModelExecutable& executable, const Device& device, const ModelTensors& inputs,
                    const ModelInputs& arrays, const OutputsFor& outputs_for) {
  model::GivenInputs given(inputs.begin(), inputs.end());
  for (const auto& [name, array] : arrays) {
    detail::refuse_while_recording("a call on host arrays");
    if (!given.emplace(name, array).second) fail("the input '{}' is given twice", name);
  }
  model::Variables variables = variables_to_run(executable, given);
  for (const auto& [name, tensor] : inputs) {
    if (tensor.device() != device)
      detail::require_on(device, tensor, "tensors", fmt::format("input '{}'", name));
  }
  const auto last = executable.run_to_last(executable.segment_at(0, variables), variables, device);
  executable.submit(last, variables, device, outputs_for(*last), detail::FaultReader::later_wait);
}

// The distinct segments of a call, and at the end its last. If there are several it makes the call.
std::vector<ModelExecutable::Call> segments_of(ModelExecutable& executable,
                                               const ModelShapes& inputs) {
  model::Variables variables = executable.model().question(inputs);
  const ModelExecutable::Call first = executable.segment_at(0, variables);
  if (first->sized->is_last()) return {first};
  for (const model::Contents& contents : variables | std::views::values) {
    for (const auto& datum : contents.tensors) datum->values();
  }
  std::vector<ModelExecutable::Call> all;
  std::set<const model::Schedule*> seen;
  executable.run_to_last(first, variables, executable.beside(nullptr), [&](const auto& segment) {
    if (seen.insert(segment->sized->schedule.get()).second) all.push_back(segment);
  });
  return all;
}

detail::StreamPlan plan_batches(ModelExecutable& executable, const model::GivenInputs& batch,
                                const ModelInputs& fixed, const Device& device) {
  const model::Network& network = executable.model().network();
  const model::Variables variables = model::variables_of(network, batch, Purpose::question, fixed);
  const ModelExecutable::Call signature = executable.segment_at(0, variables);
  if (!signature->sized->can_replay())
    fail(
        "a stream cannot take a model with a loop, random numbers or shapes that depend on its "
        "data; use run");
  return executable.plan_stream(signature, device, false, [&executable, signature, device] {
    const std::size_t steps = executable.explain(*signature, device).steps.size();
    return Explanation{device.info().id, {"model", fmt::format("{} steps", steps)}, "", {}};
  });
}

void redo_if_overflowed(ModelExecutable& executable, const schedule::Slot& slot,
                        const std::string& input, const std::map<std::string, Array>& fixed) {
  using detail::StreamState;
  std::shared_ptr<ModelExecutable> wide;
  for (std::size_t port = StreamState::kOutput; port < slot.routine().ports.size() && !wide; ++port)
    wide = executable.wider_for(slot.view(port));
  if (!wide) return;
  ModelInputs inputs(fixed.begin(), fixed.end());
  inputs.emplace(input, slot.view(StreamState::kInput));
  wide->explaining([&] {
    model::Variables variables = variables_to_run(*wide, {inputs.begin(), inputs.end()});
    const ModelExecutable::Call call = wide->segment_at(0, variables);
    const std::map<std::string, Array> results = wide->run(std::move(variables));
    for (std::size_t port = StreamState::kOutput; const auto& output : call->sized->ports.outputs) {
      const Array& values = results.at(output.name);
      ensure(values.shape() == slot.view(port).shape(), "a wider model has the same shapes");
      copy_elements(values, 0, values.size(), slot.data(port++), values.dtype());
    }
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
  return state_->model().document().source();
}

const std::vector<std::string>& Model::external_files() const {
  return state_->model().document().external_files;
}

const std::vector<ModelPort>& Model::inputs() const {
  return state_->model().network().inputs;
}

const std::vector<ModelPort>& Model::outputs() const {
  return state_->model().network().outputs;
}

const std::map<std::string, std::string>& Model::metadata() const {
  return state_->model().document().metadata;
}

Model Model::with_outputs(const std::vector<std::string>& names) const {
  return Model(state_->explaining([&] { return state_->with_outputs(names); }));
}

bool Model::can_stream(const ModelShapes& inputs) const {
  return state_->explaining(
      [&] { return state_->segment_at(0, state_->model().question(inputs))->sized->can_replay(); });
}

std::map<std::string, Shape> Model::whole_output_shapes(const ModelShapes& inputs) const {
  const ModelExecutable::Call last = segments_of(*state_, inputs).back();
  std::map<std::string, Shape> shapes;
  for (const auto& port : last->sized->ports.outputs) shapes.emplace(port.name, port.shape);
  return shapes;
}

std::map<std::string, Array> Model::run_whole(const ModelInputs& inputs) const {
  return state_->run(variables_to_run(*state_, {inputs.begin(), inputs.end()}));
}

ModelTensors Model::run_tensors(const ModelTensors& inputs, const ModelInputs& arrays) const {
  return state_->explaining([&] {
    const Device device = state_->beside(first_of(inputs));
    ModelTensors named;
    run_on_tensors(*state_, device, inputs, arrays, [&](const detail::ModelSignature& last) {
      std::vector<Tensor> outputs = ModelExecutable::make_outputs(last, device);
      for (auto tensor = outputs.begin(); const auto& port : last.sized->ports.outputs)
        named.emplace(port.name, *tensor++);
      return outputs;
    });
    return named;
  });
}

void Model::run_into(const ModelTensors& outputs, const ModelTensors& inputs,
                     const ModelInputs& arrays) const {
  state_->explaining([&] {
    const Device device = state_->beside(first_of(outputs));
    run_on_tensors(*state_, device, inputs, arrays, [&](const detail::ModelSignature& last) {
      return checked_outputs(last.sized->ports, outputs, inputs, device);
    });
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

    const DType stored = batch.dtype;
    const auto planner = [state = state_, copies, &batch, stored](const Device& device,
                                                                  const Shape& shape, DType dtype) {
      return state->explaining([&] {
        if (dtype != stored) fail("a batch is {}; got {}", to_string(stored), to_string(dtype));
        return plan_batches(*state, {{batch.name, shape}}, {copies->begin(), copies->end()},
                            device);
      });
    };
    const auto review = [state = state_, copies, &batch](const schedule::Slot& slot) {
      redo_if_overflowed(*state, slot, batch.name, *copies);
    };
    return detail::Access::make(make_process_local<detail::StreamState>(
        planner, [stored](const ArrayView& /*batch*/) { return stored; }, state_->device(), options,
        review));
  });
}

std::vector<ModelTuneResult> Model::tune(const ModelShapes& inputs, const TuneOptions& options) {
  return state_->explaining([&] {
    const std::vector<ModelExecutable::Call> segments = segments_of(*state_, inputs);
    std::vector<model::Layer> layers;
    for (const auto& segment : segments) model::add_layers(*segment->sized, layers);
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
    state_->forget_choices(*segments.front());
    return results;
  });
}

ModelExplanation Model::explain(const ModelShapes& inputs) const {
  return state_->explaining([&] {
    ModelExplanation whole;
    for (const ModelExecutable::Call& segment : segments_of(*state_, inputs)) {
      ModelExplanation part = state_->explain(*segment, state_->beside(nullptr));
      whole.device = part.device;
      std::ranges::move(part.steps, std::back_inserter(whole.steps));
      whole.activation_bytes = std::max(whole.activation_bytes, part.activation_bytes);
      whole.live_bytes = std::max(whole.live_bytes, part.live_bytes);
      whole.scratch_bytes = std::max(whole.scratch_bytes, part.scratch_bytes);
    }
    return whole;
  });
}

ModelSummary inspect_model(const std::filesystem::path& path) {
  const model::onnx::Document document = model::onnx::read_document(path);
  ModelSummary summary = model::census_of(document);
  summary.lacks =
      about(path.string(), [&] { return model::Network(document, document.outputs).lacks; });
  return summary;
}

}  // namespace sporkle
