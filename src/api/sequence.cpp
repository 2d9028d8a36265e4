#include "sporkle/sequence.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "api/launch.hpp"
#include "api/state.hpp"
#include "core/error.hpp"
#include "core/scope_exit.hpp"

namespace sporkle {
namespace detail {

class SequenceState {
 public:
  struct Call {
    Device device;  // First, so that it closes last.
    std::shared_ptr<plan::Plan> plan;
    plan::Plan::Phases phases;
    std::array<std::optional<Tensor>, plan::kMaxOperands> tensors;
    std::vector<TensorState*> outputs{};
  };

  void add(const Call& call) {
    const Device& device = call.device;
    if (device_ && *device_ != device) {
      fail("a sequence's operations must be on one device; got {} and then {}", device_->info().id,
           device.info().id);
    }
    device_ = device;
    calls_.push_back(call);
  }

  void watch(const std::shared_ptr<const hal::FaultRecord>& record) {
    if (std::ranges::count(watched_, record) == 0) watched_.push_back(record);
  }

  void add(const SequenceState& other) {
    for (const Call& call : other.calls_) add(call);
    for (const auto& record : other.watched_) watch(record);
  }

  void seal() {
    if (!device_) return;
    hal::Runtime& runtime = runtime_of(*device_);
    hal::CommandList commands = runtime.command_list();
    std::set<TensorState*> outputs;
    for (const Call& call : calls_) {
      Tensors tensors{};
      std::ranges::transform(call.tensors, tensors.begin(), address_of);
      call.plan->record(commands, buffers_of(tensors), call.phases);
      outputs.insert(call.outputs.begin(), call.outputs.end());
    }
    outputs_.assign(outputs.begin(), outputs.end());
    replay_ = runtime.record(commands);
  }

  void run() {
    if (!device_) return;
    hal::Runtime& runtime = runtime_of(*device_);  // Refuses a forked child.
    const std::scoped_lock lock(mutex_);
    const hal::Fence fence = replay_->submit();
    for (TensorState* const output : outputs_)
      output->written.store(fence, std::memory_order_release);
    for (const auto& record : watched_) runtime.faults().watch(record);
  }

 private:
  std::optional<Device> device_;  // First, so that it closes last.
  std::vector<Call> calls_;
  std::vector<std::shared_ptr<const hal::FaultRecord>> watched_;  // In the order of the calls.
  std::vector<TensorState*> outputs_;
  std::mutex mutex_;
  std::unique_ptr<hal::Replay> replay_;  // Last, since it waits for the device.
};

namespace {

// Set only while a Sequence's constructor is on this thread's stack.
thread_local SequenceState* being_recorded = nullptr;

}  // namespace

plan::Operands buffers_of(const Tensors& tensors) {
  plan::Operands buffers{};
  std::ranges::transform(tensors, buffers.begin(), [](const Tensor* tensor) {
    return tensor != nullptr ? Access::state(*tensor).buffer.get() : nullptr;
  });
  return buffers;
}

void launch(const std::shared_ptr<plan::Plan>& plan, plan::Plan::Phases phases,
            const Tensors& tensors, const Tensor& output) {
  launch(plan, phases, output.device(), tensors, std::array{&output});
}

void launch(const std::shared_ptr<plan::Plan>& plan, plan::Plan::Phases phases,
            const Device& device, const Tensors& tensors, std::span<const Tensor* const> outputs) {
  if (being_recorded != nullptr) {
    SequenceState::Call call{device, plan, phases, {}};
    std::ranges::transform(tensors, call.tensors.begin(), [](const Tensor* tensor) {
      return tensor != nullptr ? std::optional(*tensor) : std::nullopt;
    });
    for (const Tensor* const output : outputs) call.outputs.push_back(&Access::state(*output));
    being_recorded->add(call);
  }
  const hal::Fence fence = plan->submit(buffers_of(tensors), phases);
  for (const Tensor* const output : outputs) Access::state(*output).written = fence;
}

void watch_for_fault(const Device& device, const std::shared_ptr<const hal::FaultRecord>& record) {
  if (being_recorded != nullptr) being_recorded->watch(record);
  runtime_of(device).faults().watch(record);
}

void refuse_while_recording(std::string_view action) {
  if (being_recorded != nullptr) {
    fail(
        "{} cannot be part of a sequence, which replays only operations on tensors; do it before "
        "or after",
        action);
  }
}

}  // namespace detail

Sequence::Sequence(const std::function<void()>& body)
    : state_(make_process_local<detail::SequenceState>()) {
  detail::refuse_while_recording("recording another");
  detail::being_recorded = state_.get();
  const ScopeExit stop([] { detail::being_recorded = nullptr; });
  body();
  state_->seal();
}

void Sequence::run() const {
  if (detail::being_recorded != nullptr) detail::being_recorded->add(*state_);
  state_->run();
}

}  // namespace sporkle
