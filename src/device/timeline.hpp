#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "core/pinned.hpp"
#include "device/device.hpp"

namespace sporkle::hal {

/// Submits to one of a device's queues, and waits for it in the same way on every backend.
class Timeline : Pinned {
 public:
  Timeline(Device& device, Queue queue, std::string device_id, double patience_seconds);

  [[nodiscard]] Queue queue() const { return queue_; }

  /// No other thread's work comes between the recordings, so they may share scratch memory with it.
  /// Keeps `last` at the latest fence, even if it then throws.
  void submit(std::span<const std::unique_ptr<Recording>> recordings, Dependency after,
              Fence& last);

  [[nodiscard]] Fence last_submitted() const { return submitted_; }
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
  std::atomic<Fence> abandoned_ = 0;
  std::atomic<bool> hung_ = false;
};

}  // namespace sporkle::hal
