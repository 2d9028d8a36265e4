#pragma once

#include <atomic>
#include <string>

#include "core/pinned.hpp"
#include "device/device.hpp"

namespace sporkle::hal {

/// Submits to a device, and waits for it in the same way on every backend.
class Timeline : Pinned {
 public:
  Timeline(Device& device, std::string device_id);

  Fence submit(Recording& recording);

  [[nodiscard]] Fence last_submitted() const { return submitted_; }
  [[nodiscard]] bool has_passed(Fence fence);

  /// Polls briefly, then sleeps. Throws DeviceError if the device stops making progress.
  void wait(Fence fence);

  /// For destructors. It gives up on a device that has failed, and leaves the report to the next
  /// call that needs the device.
  void drain(Fence fence) noexcept;

 private:
  Device& device_;
  std::string device_id_;
  std::atomic<Fence> submitted_ = 0;
  std::atomic<Fence> passed_ = 0;
  std::atomic<bool> hung_ = false;
};

}  // namespace sporkle::hal
