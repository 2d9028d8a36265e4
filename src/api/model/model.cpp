#include "sporkle/model.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "api/operands.hpp"
#include "onnx/summary.hpp"
#include "runtime/model/model_stream.hpp"
#include "runtime/model/tiled_call.hpp"
#include "runtime/model_executable.hpp"
#include "runtime/operation/tuning.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"

namespace sporkle {
namespace {

using detail::ModelExecutable;

std::shared_ptr<ModelExecutable> load(const Device& device, const std::string& name,
                                      model::onnx::Document document, const ModelOptions& options) {
  const auto shared = std::make_shared<const model::onnx::Document>(std::move(document));
  const auto optimise = [&] {
    return std::make_shared<const model::OptimisedModel>(shared, shared->outputs, options);
  };
  return make_process_local<ModelExecutable>(device, name, about(name, optimise));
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
  model::Variables variables = executable.model().call(given);
  for (const auto& [name, tensor] : inputs) {
    if (tensor.device() != device)
      detail::require_on(device, tensor, "tensors", fmt::format("input '{}'", name));
  }
  const auto last = executable.run_to_last(executable.segment_at(0, variables), variables, device);
  executable.submit(last, variables, device, outputs_for(*last), detail::FaultReader::later_wait);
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

std::map<std::string, Shape> Model::output_shapes(const ModelShapes& inputs) const {
  return state_->explaining([&] { return detail::output_shapes_of(*state_, inputs); });
}

std::map<std::string, Array> Model::run(const ModelInputs& inputs,
                                        const TileOptions& options) const {
  return state_->explaining([&] {
    detail::refuse_while_recording("a call on host arrays");
    return detail::run_whole_or_tiled(state_, inputs, options);
  });
}

std::optional<Tiling> Model::tiling(const ModelShapes& inputs, const TileOptions& options) const {
  return state_->explaining([&] { return detail::tiling_of(*state_, inputs, options); });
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
  return state_->explaining([&] { return detail::open_model_stream(state_, fixed, options); });
}

std::vector<ModelTuneResult> Model::tune(const ModelShapes& inputs, const TuneOptions& options) {
  return state_->explaining([&] {
    const std::vector<ModelExecutable::Call> segments = state_->segments_of(inputs);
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
    for (const ModelExecutable::Call& segment : state_->segments_of(inputs)) {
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
