#include "runtime/executable.hpp"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"

namespace sporkle::detail {

Device Executable::beside(const Tensor* tensor) const {
  return automatic() != nullptr && tensor != nullptr ? tensor->device() : Access::fixed(device_);
}

PlanCache& Executable::plans(const Device& on) {
  const DeviceState* const state = &Access::state(on);
  const std::scoped_lock lock(mutex_);
  if (const auto known = sites_.find(state); known != sites_.end()) return known->second.plans;
  return sites_.try_emplace(state, on, [this, on] { return prepare(on); }).first->second.plans;
}

schedule::Job Executable::with_weights(schedule::Job job) {
  job.holds = [this](const hal::Adapter& adapter) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(sites_ | std::views::values, [&](const Site& site) {
      return site.plans.has_bound() && site.device.info().id == adapter.info.id;
    });
  };
  return job;
}

Outcome Executable::place(const std::function<schedule::Job()>& job,
                          const std::function<void(const Device&)>& call) {
  if (automatic() == nullptr) {
    call(device_);
    return {device_};
  }
  auto [device, pick] = automatic()->run(with_weights(job()), call);
  return {std::move(device), nullptr, std::move(pick)};
}

Outcome Executable::foresee(const Signature& signature) {
  if (automatic() == nullptr) return {device_};
  automatic()->chooser().home();  // Loads the drivers.
  schedule::Pick pick = automatic()->choose(with_weights(signature.job()));
  return {automatic()->open(*pick.adapter), nullptr, std::move(pick)};
}

std::vector<Device> Executable::likely_devices(const Signature& signature) const {
  if (automatic() == nullptr) return {device_};
  std::vector<Device> devices;
  for (const hal::Adapter* const adapter : automatic()->likely_devices(signature.job()))
    devices.push_back(automatic()->open(*adapter));
  return devices;
}

Outcome Executable::run(const SharedSignature& signature, Arrays arrays) {
  refuse_while_recording("a call on host arrays");
  std::shared_ptr<const Explanation> explanation;
  const auto call = [&](const Device& on) { explanation = run_on(signature, on, arrays); };
  Outcome outcome = place([&] { return signature->job(); }, std::cref(call));
  outcome.explanation = std::move(explanation);
  return outcome;
}

std::shared_ptr<const Explanation> Executable::run_on(const SharedSignature& signature,
                                                      const Device& on, Arrays arrays) {
  HostProgram program(on);
  std::vector<std::pair<Tensor, const ArrayView*>> results;
  for (const Port& port : signature->ports()) {
    const ArrayView& values = *arrays[port.operand];
    const bool is_output = port.direction == hal::Memory::download;
    if (can_lend(on, values, port.dtype)) {
      program.place(port.operand, lend(on, values), is_output);
      continue;
    }
    const Tensor tensor = in_transit(on, values.shape(), port.dtype, port.direction);
    program.place(port.operand, tensor, is_output);
    if (is_output) {
      results.emplace_back(tensor, &values);
    } else {
      store(tensor, values);
    }
  }
  // A new shape is bound while its inputs are on their way.
  const std::shared_ptr<BoundPlan> segment = plans(on).find(signature, FaultReader::call);
  program.submit(*segment);
  for (const auto& [tensor, destination] : results) download(tensor, *destination);
  return segment->explanation;
}

std::shared_ptr<const Explanation> Executable::run(const PlanCache::Key& key, const Device& on,
                                                   HostProgram& program) {
  PlanCache& cache = plans(on);
  const std::shared_ptr<BoundPlan> segment =
      SequenceState::being_recorded() != nullptr
          ? cache.find_specialised(key, FaultReader::later_wait)
          : cache.find(key, FaultReader::later_wait);
  program.submit(*segment);
  return segment->explanation;
}

StreamPlan Executable::plan_stream(const SharedSignature& signature, const Device& on,
                                   bool has_batch_axis, std::function<Explanation()> explain) {
  PlanCache& cache = plans(on);
  const PlanCache::Key key = signature;
  const std::shared_ptr<BoundPlan> segment = cache.find(key, FaultReader::stream);
  return {.routine = std::make_shared<schedule::Routine>(
              schedule::Routine{.ports = signature->ports(),
                                .has_batch_axis = has_batch_axis,
                                .flops = signature->work(),
                                .plan = segment->plan,
                                .faults = segment->faults}),
          .explain = std::move(explain),
          .is_current = [&cache, key, segment] {
            return cache.find(key, FaultReader::stream) == segment;
          }};
}

void Executable::forget_choices(const Signature& signature) {
  std::vector<PlanCache*> caches;
  std::unique_lock listing(mutex_);
  for (Site& site : sites_ | std::views::values) caches.push_back(&site.plans);
  listing.unlock();
  for (PlanCache* const cache : caches) cache->forget_choices();
  if (automatic() != nullptr) automatic()->chooser().forget(signature.job());
}

}  // namespace sporkle::detail
