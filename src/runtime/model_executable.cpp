#include "runtime/model_executable.hpp"

#include <deque>
#include <utility>

#include "core/elements.hpp"
#include "core/shape.hpp"

namespace sporkle::detail {
namespace {

class ModelOnDevice final : public Prepared {
 public:
  ModelOnDevice(std::shared_ptr<const model::OptimisedModel> model, tuning::Tuner& tuner)
      : model_(std::move(model)), prepared_(tuner) {}

  Binding bind(const PlanKey& key, plan::Sizes sizes) override {
    return {prepared_.bind(model_->schedule_for(static_cast<const ModelSignature&>(key).inputs),
                           sizes)};
  }

  void forget_choices() override { prepared_.forget_choices(); }

  ModelExplanation explain(const ModelSignature& signature, plan::Sizes sizes) {
    model::Report report;
    prepared_.bind(model_->schedule_for(signature.inputs), sizes, &report);
    return std::move(report.explanation);
  }

 private:
  std::shared_ptr<const model::OptimisedModel> model_;
  model::PreparedModel prepared_;
};

}  // namespace

ModelSignature::ModelSignature(const model::OptimisedModel& model, std::uint64_t serial,
                               model::Signature given, std::string text)
    : inputs(std::move(given)),
      key(std::move(text)),
      named(model.ports(inputs)),
      model_(model),
      serial_(serial) {}

std::vector<Port> ModelSignature::ports() const {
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
  for (const auto* const ports : {&named.inputs, &named.outputs}) {
    for (const model::Port& port : *ports)
      elements += static_cast<double>(element_count(port.shape));
  }
  return elements;
}

ModelExecutable::ModelExecutable(Device device, std::string name,
                                 std::shared_ptr<const model::OptimisedModel> model)
    : Executable(std::move(device)), name_(std::move(name)), model_(std::move(model)) {}

std::shared_ptr<Prepared> ModelExecutable::prepare(const Device& on) {
  return std::make_shared<ModelOnDevice>(model_, Access::state(on).tuner);
}

ModelExecutable::Call ModelExecutable::signature_of(const ModelShapes& inputs,
                                                    const ModelInputs& fixed) {
  model::Signature given = model_->signature_of(inputs, fixed);
  std::string key = model::key_of(given);
  std::unique_lock lock(mutex_);
  if (latest_ && latest_->key == key) return latest_;
  lock.unlock();
  const auto made =
      std::make_shared<const ModelSignature>(*model_, serial_, std::move(given), std::move(key));
  lock.lock();
  return latest_ = made;
}

std::map<std::string, Array> ModelExecutable::run(const Call& signature,
                                                  const ModelInputs& inputs) {
  std::vector<const ArrayView*> arrays;
  const auto give = [&](const model::Port& port, const ArrayView& values) {
    if (port.slot >= arrays.size()) arrays.resize(port.slot + 1);
    arrays[port.slot] = &values;
  };
  std::deque<ArrayView> views;
  std::vector<Array> integers;
  for (const model::Port& port : signature->named.inputs) {
    const ArrayView& values = inputs.at(port.name);
    if (is_float(port.dtype) || values.dtype() == port.dtype) {
      give(port, values);
    } else {
      integers.push_back(
          model::converted_exactly(values, port.dtype, fmt::format("the input '{}'", port.name)));
      give(port, views.emplace_back(integers.back().view()));
    }
  }

  const Device nearest = Access::nearest(device());
  std::map<std::string, Array> results;

  for (const model::Port& port : signature->named.outputs) {
    Array result = Access::make(nearest, port.shape, port.dtype);
    give(port, views.emplace_back(result.view()));
    results.emplace(port.name, std::move(result));
  }
  run(signature, Arrays(arrays));
  return results;
}

ModelExplanation ModelExecutable::explain(const ModelSignature& signature, const Device& on) {
  const auto [prepared, sizes] = plans(on).prospect_of(signature);
  return static_cast<ModelOnDevice&>(*prepared).explain(signature, sizes);
}

}  // namespace sporkle::detail
