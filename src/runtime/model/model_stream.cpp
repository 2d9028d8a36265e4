#include "runtime/model/model_stream.hpp"

#include <algorithm>

#include "core/elements.hpp"

namespace sporkle::detail {
namespace {

// Inputs that no output needs may be left out too.
const ModelPort& batch_port(const model::OptimisedModel& model, const ModelInputs& fixed) {
  std::vector<const ModelPort*> open;
  for (const ModelPort& port : model.network().inputs) {
    if (!fixed.contains(port.name)) open.push_back(&port);
  }
  if (open.size() > 1)
    std::erase_if(open, [&](const ModelPort* port) { return !model.needs(*port); });
  if (open.size() != 1)
    fail("a stream takes one input in batches, and the others must be fixed; {} are not",
         open.size());
  return *open.front();
}

StreamPlan plan_batches(ModelExecutable& executable, const model::GivenInputs& batch,
                        const ModelInputs& fixed, const Device& device) {
  const model::Network& network = executable.model().network();
  const model::Variables variables =
      model::variables_of(network, batch, model::Purpose::question, fixed);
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
  std::shared_ptr<ModelExecutable> wide;
  for (std::size_t port = StreamState::kOutput; port < slot.routine().ports.size() && !wide; ++port)
    wide = executable.wider_for(slot.view(port));
  if (!wide) return;
  ModelInputs inputs(fixed.begin(), fixed.end());
  inputs.emplace(input, slot.view(StreamState::kInput));
  wide->explaining([&] {
    model::Variables variables = wide->model().call({inputs.begin(), inputs.end()});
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

Stream open_model_stream(const std::shared_ptr<ModelExecutable>& executable,
                         const ModelInputs& fixed, const StreamOptions& options) {
  const ModelPort& batch = batch_port(executable->model(), fixed);
  const auto copies = std::make_shared<std::map<std::string, Array>>();
  for (const auto& [name, values] : fixed) copies->emplace(name, Array(values));

  const DType stored = batch.dtype;
  const auto planner = [executable, copies, &batch, stored](const Device& device,
                                                            const Shape& shape, DType dtype) {
    return executable->explaining([&] {
      if (dtype != stored) fail("a batch is {}; got {}", to_string(stored), to_string(dtype));
      return plan_batches(*executable, {{batch.name, shape}}, {copies->begin(), copies->end()},
                          device);
    });
  };
  const auto review = [executable, copies, &batch](const schedule::Slot& slot) {
    redo_if_overflowed(*executable, slot, batch.name, *copies);
  };
  return Access::make(make_process_local<StreamState>(
      planner, [stored](const ArrayView& /*batch*/) { return stored; }, executable->device(),
      options, review));
}

}  // namespace sporkle::detail
