#include "runtime/model_executable.hpp"

#include <ranges>
#include <set>
#include <utility>

#include "core/interrupt.hpp"
#include "core/shape.hpp"
#include "runtime/model/overflow.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"

namespace sporkle::detail {
namespace {

class ModelOnDevice final : public Prepared {
 public:
  explicit ModelOnDevice(std::shared_ptr<model::PreparedModel> prepared)
      : prepared_(std::move(prepared)) {}

  Binding bind(const PlanKey& key, plan::Sizes sizes) override {
    return {prepared_->bind(*static_cast<const ModelSignature&>(key).sized, sizes)};
  }

  void forget_choices() override { prepared_->forget_choices(); }

  ModelExplanation explain(const ModelSignature& signature, plan::Sizes sizes) {
    model::Report report;
    prepared_->bind(*signature.sized, sizes, &report);
    return std::move(report.explanation);
  }

 private:
  std::shared_ptr<model::PreparedModel> prepared_;
};

// Calls `visit` with the slot and the datum of each argument that goes to the device.
template <class Visit>
void visit_inputs(const model::SizedSegment& segment, const model::Variables& variables,
                  const Visit& visit) {
  for (auto port = segment.ports.inputs.begin(); const auto& argument : segment.links->arguments) {
    if (argument.taken == model::Segment::Argument::Taken::as_input)
      visit(port++->slot, model::StoredDatum::of(*argument.in(variables)));
  }
}

}  // namespace

std::vector<Port> ModelSignature::ports() const {
  const model::Ports& named = sized->ports;
  std::vector<Port> ports;
  ports.reserve(named.inputs.size() + named.outputs.size());
  for (const model::Port& port : named.inputs)
    ports.push_back({port.slot, hal::Memory::upload, port.shape, port.dtype});
  for (const model::Port& port : named.outputs)
    ports.push_back({port.slot, hal::Memory::download, port.shape, port.dtype});
  return ports;
}

// The layers of a model do about as much more as its inputs and outputs have more elements.
double ModelSignature::work() const {
  double elements = 1;
  for (const auto* const ports : {&sized->ports.inputs, &sized->ports.outputs}) {
    for (const model::Port& port : *ports)
      elements += static_cast<double>(element_count(port.shape));
  }
  return elements;
}

ModelExecutable::ModelExecutable(Device device, std::string name,
                                 std::shared_ptr<const model::OptimisedModel> model)
    : Executable(std::move(device)), name_(std::move(name)), model_(std::move(model)) {}

std::shared_ptr<ModelExecutable> ModelExecutable::relative(
    std::shared_ptr<const model::OptimisedModel> model) const {
  auto made = make_process_local<ModelExecutable>(device(), name_, std::move(model));
  made->relatives_ = relatives_;
  return made;
}

std::shared_ptr<ModelExecutable> ModelExecutable::with_outputs(
    const std::vector<std::string>& names) {
  const std::scoped_lock lock(mutex_);
  return parts_.find_or_make(names, [&] { return relative(model_->with_outputs(names)); });
}

std::shared_ptr<ModelExecutable> ModelExecutable::wider_for(const ArrayView& output) {
  if (!model_->has_narrowed() || !model::may_have_overflowed(output)) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (!wide_) wide_ = relative(model_->widened());
  return wide_;
}

std::shared_ptr<Prepared> ModelExecutable::prepare(const Device& on) {
  const std::scoped_lock lock(relatives_->mutex);
  std::weak_ptr<model::PreparedModel>& known = relatives_->prepared[&Access::state(on)];
  std::shared_ptr<model::PreparedModel> prepared = known.lock();
  if (!prepared) known = prepared = std::make_shared<model::PreparedModel>(Access::state(on).tuner);
  return std::make_shared<ModelOnDevice>(std::move(prepared));
}

ModelExecutable::Call ModelExecutable::segment_at(std::size_t position,
                                                  const model::Variables& variables) const {
  return std::make_shared<const ModelSignature>(model_->segment_at(position, variables), serial_);
}

std::vector<Tensor> ModelExecutable::make_outputs(const ModelSignature& segment, const Device& on) {
  std::vector<Tensor> outputs;
  outputs.reserve(segment.sized->ports.outputs.size());
  for (const model::Port& port : segment.sized->ports.outputs)
    outputs.push_back(uninitialised(on, port.shape, port.dtype));
  return outputs;
}

void ModelExecutable::submit(const Call& segment, const model::Variables& variables,
                             const Device& on, const std::vector<Tensor>& outputs,
                             FaultReader reader) {
  const model::SizedSegment& sized = *segment->sized;
  if (sized.schedule->tasks.empty()) return;
  HostProgram program(on);
  visit_inputs(sized, variables, [&](plan::Slot slot, model::StoredDatum& datum) {
    program.place(slot, datum.tensor_on(on), false);
  });
  for (auto tensor = outputs.begin(); const model::Port& port : sized.ports.outputs)
    program.place(port.slot, *tensor++, true);
  if (reader == FaultReader::call) {
    program.submit(*plans(on).find(segment, reader));
  } else {
    run(segment, on, program);
  }
}

ModelExecutable::Call ModelExecutable::run_to_last(Call first, model::Variables& variables,
                                                   const Device& on,
                                                   const std::function<void(const Call&)>& seen) {
  for (Call segment = std::move(first);; poll_for_interrupt()) {
    if (seen) seen(segment);
    const model::SizedSegment& sized = *segment->sized;
    if (!sized.can_replay())
      refuse_while_recording(
          "a model with a loop, random numbers or shapes that depend on its data");
    if (sized.is_last()) return segment;
    const std::vector<Tensor> outputs = make_outputs(*segment, on);
    submit(segment, variables, on, outputs, FaultReader::call);
    model::advance(variables, model_->network(), *sized.links, sized.sizes, outputs);
    segment = segment_at(engaged(sized.links->next), variables);
  }
}

// The CPU writes the results where they stay.
std::map<std::string, Array> ModelExecutable::run_whole(const Call& only,
                                                        const model::Variables& variables) {
  const model::Ports& ports = only->sized->ports;
  std::vector<const ArrayView*> arrays(ports.inputs.size() + ports.outputs.size());
  visit_inputs(*only->sized, variables, [&](plan::Slot slot, const model::StoredDatum& datum) {
    arrays.at(slot) = &engaged(datum.array());
  });
  const Device nearest = Access::nearest(device());
  std::map<std::string, Array> results;
  std::vector<ArrayView> views;
  views.reserve(ports.outputs.size());
  for (const model::Port& port : ports.outputs) {
    Array result = Access::make(nearest, port.shape, port.dtype);
    arrays.at(port.slot) = &views.emplace_back(result.view());
    results.emplace(port.name, std::move(result));
  }
  run(only, Arrays(arrays));
  return results;
}

std::map<std::string, Array> ModelExecutable::run(model::Variables variables) {
  std::map<std::string, Array> results = run_once(variables);
  for (const auto& [name, output] : results) {
    if (const auto wide = wider_for(output)) return wide->run_once(variables);
  }
  return results;
}

std::map<std::string, Array> ModelExecutable::run_once(model::Variables& variables) {
  const Call first = segment_at(0, variables);
  if (first->sized->is_last()) return run_whole(first, variables);
  std::map<std::string, Array> results;
  place([&] { return first->job(); },
        [&](const Device& on) {
          model::Variables own = variables;  // Another device may have to start again.
          const Call last = run_to_last(first, own, on);
          const std::vector<Tensor> outputs = make_outputs(*last, on);
          submit(last, own, on, outputs, FaultReader::call);
          for (auto tensor = outputs.begin(); const auto& port : last->sized->ports.outputs)
            results.insert_or_assign(port.name, download(*tensor++));
        });
  return results;
}

std::vector<ModelExecutable::Call> ModelExecutable::segments_of(const ModelShapes& inputs) {
  model::Variables variables = model_->question(inputs);
  const ModelExecutable::Call first = segment_at(0, variables);
  if (first->sized->is_last()) return {first};
  for (const model::Contents& contents : variables | std::views::values) {
    for (const auto& datum : contents.tensors) datum->values();
  }
  std::vector<ModelExecutable::Call> all;
  std::set<const model::Schedule*> seen;
  run_to_last(first, variables, beside(nullptr), [&](const auto& segment) {
    if (seen.insert(segment->sized->schedule.get()).second) all.push_back(segment);
  });
  return all;
}

ModelExplanation ModelExecutable::explain(const ModelSignature& signature, const Device& on) {
  const auto [prepared, sizes] = plans(on).prospect_of(signature);
  return static_cast<ModelOnDevice&>(*prepared).explain(signature, sizes);
}

}  // namespace sporkle::detail
