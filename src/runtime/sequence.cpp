#include "runtime/sequence.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "core/error.hpp"
#include "core/scope_exit.hpp"

namespace sporkle::detail {
namespace {

thread_local SequenceState* recording = nullptr;

}  // namespace

SequenceState::SequenceState(const std::function<void()>& body) {
  refuse_while_recording("recording another");
  recording = this;
  const ScopeExit stop([] { recording = nullptr; });
  body();
  if (!device_) return;

  hal::Runtime& runtime = runtime_of(*device_);
  hal::CommandList commands = runtime.command_list();
  std::set<TensorState*> outputs;
  for (const Launch& launch : launches_) {
    launch.plan->record(commands, buffers_of(launch.operands));
    for (const auto& [tensor, is_written] : launch.operands) {
      if (tensor && is_written) outputs.insert(&Access::state(*tensor));
    }
  }
  outputs_.assign(outputs.begin(), outputs.end());
  replay_ = runtime.record(commands);
}

SequenceState* SequenceState::being_recorded() {
  return recording;
}

void SequenceState::add(const Launch& launch) {
  if (device_ && *device_ != launch.device) {
    fail("a sequence's operations must be on one device; got {} and then {}", device_->info().id,
         launch.device.info().id);
  }
  device_ = launch.device;
  launches_.push_back(launch);
  if (!launch.faults) return;
  auto found = std::ranges::find(watched_, launch.faults, &Watched::first);
  if (found == watched_.end()) found = watched_.insert(found, {launch.faults, {}});
  std::ranges::move(outputs_of(launch.operands), std::back_inserter(found->second));
}

void SequenceState::run() {
  if (recording != nullptr) {
    for (const Launch& launch : launches_) recording->add(launch);
  }
  if (!device_) return;
  hal::Runtime& runtime = runtime_of(*device_);  // Refuses a forked child.
  const std::scoped_lock lock(mutex_);
  for (const auto& [record, outputs] : watched_) runtime.faults().make_way(*record, outputs);
  const hal::Fence fence = replay_->submit();
  for (TensorState* const output : outputs_) note_written(*output, fence);
  for (const auto& [record, outputs] : watched_) runtime.faults().watch(record, outputs);
}

void refuse_while_recording(std::string_view action) {
  if (recording != nullptr) {
    fail(
        "{} cannot be part of a sequence, which replays only operations on tensors; do it before "
        "or after",
        action);
  }
}

}  // namespace sporkle::detail
