#include "device/timeline.hpp"

#include <chrono>
#include <exception>
#include <utility>

#include "core/error.hpp"
#include "core/spin.hpp"

namespace sporkle::hal {
namespace {

constexpr double kSpinSeconds = 200e-6;
constexpr std::chrono::seconds kPatience(120);

void raise_to(std::atomic<Fence>& value, Fence fence) {
  Fence seen = value;
  while (seen < fence && !value.compare_exchange_weak(seen, fence)) {
  }
}

}  // namespace

Timeline::Timeline(Device& device, Queue queue, std::string device_id)
    : device_(device), queue_(queue), device_id_(std::move(device_id)) {}

void Timeline::submit(std::span<const std::unique_ptr<Recording>> recordings, Dependency after,
                      Fence& last) {
  const std::scoped_lock lock(submitting_);
  for (const auto& recording : recordings) {
    submitted_ = last = device_.submit(*recording, std::exchange(after, {}));
  }
}

bool Timeline::has_passed(Fence fence) {
  if (passed_ >= fence) return true;
  const Fence completed = device_.completed(queue_);
  if (completed > passed_) hung_ = false;
  raise_to(passed_, completed);
  return completed >= fence;
}

void Timeline::wait(Fence fence) {
  if (spin_until([&] { return has_passed(fence); }, kSpinSeconds)) return;
  while (!hung_) {
    const Fence before = passed_;
    device_.wait(queue_, fence, kPatience);
    if (has_passed(fence)) return;
    if (passed_ == before) hung_ = true;
  }
  fail<DeviceError>("{} has finished no work for {} s; its driver may have hung", device_id_,
                    kPatience.count());
}

void Timeline::drain(Fence fence) noexcept {
  try {
    wait(fence);
  } catch (const std::exception&) {
    hung_ = true;
  }
}

}  // namespace sporkle::hal
