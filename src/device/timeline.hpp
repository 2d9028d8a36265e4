#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <string>
#include <utility>

#include "core/pinned.hpp"
#include "device/device.hpp"

namespace sporkle::hal {

/// Submits to one of a device's queues, and waits for it in the same way on every backend.
class Timeline : Pinned {
 public:
  Timeline(Device& device, Queue queue, std::string device_id, double patience_seconds);

  [[nodiscard]] Queue queue() const { return queue_; }

  /// Submits `recording(index)` for each index below `count`, asking for each when it is due. No
  /// other thread's work comes between them, so they may share scratch memory with it. Keeps `last`
  /// at the latest fence, even if it then throws.
  template <class GetRecording>
  void submit(std::size_t count, const GetRecording& recording, Dependency after, Fence& last) {
    const std::scoped_lock lock(submitting_);
    for (std::size_t index = 0; index < count; ++index)
      submitted_ = last = device_.submit(recording(index), std::exchange(after, {}));
  }

  /// The same for each recording that `next()` points to, until it gives null. It may wait.
  template <class Next>
  void submit_while(const Next& next, Fence& last) {
    const std::scoped_lock lock(submitting_);
    while (Recording* const recording = next()) submitted_ = last = device_.submit(*recording, {});
  }

  /// The latest submission that was seen to run for over a tenth of a second, or zero.
  [[nodiscard]] Fence last_overlong() const { return overlong_; }

  [[nodiscard]] Fence last_submitted() const { return submitted_; }
  /// The latest that a wait or a question has found to be done.
  [[nodiscard]] Fence last_passed() const { return passed_; }
  [[nodiscard]] bool has_passed(Fence fence);

  /// Polls briefly, then sleeps, and can be interrupted. Throws DeviceError if the device stops
  /// making progress.
  void wait(Fence fence);

  /// For destructors. It gives up on a device that has failed, and leaves the report to the next
  /// call that needs the device.
  void drain(Fence fence) noexcept;

  /// Whether work that `drain` gave up on has yet to finish.
  [[nodiscard]] bool has_abandoned_work() noexcept;

 private:
  void await(Fence fence, void (*between_sleeps)());

  Device& device_;
  Queue queue_;
  std::string device_id_;
  double patience_seconds_;
  std::mutex submitting_;
  std::atomic<Fence> submitted_ = 0;
  std::atomic<Fence> passed_ = 0;
  std::atomic<Fence> overlong_ = 0;
  std::atomic<Fence> abandoned_ = 0;
  std::atomic<bool> hung_ = false;
};

}  // namespace sporkle::hal
