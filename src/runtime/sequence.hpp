// What a Sequence points to: the segments that a thread submitted, as one command list.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/device.hpp"
#include "runtime/host_program.hpp"

namespace sporkle::detail {

class SequenceState : Pinned {
 public:
  struct Launch {
    Device device;  // First, so that it closes last.
    std::shared_ptr<plan::Plan> plan;
    std::shared_ptr<const hal::FaultRecord> faults;
    std::vector<Operand> operands;
  };

  /// Records what `body` submits on this thread.
  explicit SequenceState(const std::function<void()>& body);

  /// Null unless a constructor is on this thread's stack.
  static SequenceState* being_recorded();

  void add(const Launch& launch);
  void run();

 private:
  using Watched = std::pair<std::shared_ptr<const hal::FaultRecord>, hal::Faults::Outputs>;

  std::optional<Device> device_;  // First, so that it closes last.
  std::vector<Launch> launches_;
  // In the order of the launches, each with all that those which share it write.
  std::vector<Watched> watched_;
  std::vector<TensorState*> outputs_;
  std::mutex mutex_;
  std::unique_ptr<hal::Replay> replay_;  // Last, since it waits for the device.
};

/// Throws InputError if this thread is recording a Sequence.
void refuse_while_recording(std::string_view action);

}  // namespace sporkle::detail
