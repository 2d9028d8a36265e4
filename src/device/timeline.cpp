#include "device/timeline.hpp"

#include <chrono>
#include <exception>
#include <utility>

#include "core/error.hpp"
#include "core/interrupt.hpp"
#include "core/spin.hpp"

namespace sporkle::hal {
namespace {

constexpr double kSpinSeconds = 200e-6;
constexpr int kOverlongSleeps = std::chrono::milliseconds(100) / kInterruptPeriod;

void raise_to(std::atomic<Fence>& value, Fence fence) {
  Fence seen = value;
  while (seen < fence && !value.compare_exchange_weak(seen, fence)) {
  }
}

}  // namespace

Timeline::Timeline(Device& device, Queue queue, std::string device_id, double patience_seconds)
    : device_(device),
      queue_(queue),
      device_id_(std::move(device_id)),
      patience_seconds_(patience_seconds) {}

bool Timeline::has_passed(Fence fence) {
  if (passed_ >= fence) return true;
  const Fence completed = device_.completed(queue_);
  if (completed > passed_) hung_ = false;
  raise_to(passed_, completed);
  return completed >= fence;
}

void Timeline::wait(Fence fence) {
  poll_for_interrupt();  // A loop of short waits would otherwise never do so.
  await(fence, poll_for_interrupt);
}

void Timeline::await(Fence fence, void (*between_sleeps)()) {
  if (spin_until([&] { return has_passed(fence); }, kSpinSeconds)) return;
  Fence before = passed_;
  int idle_sleeps = 0;
  for (Stopwatch idle; !hung_; between_sleeps()) {
    device_.wait(queue_, fence, kInterruptPeriod);
    if (has_passed(fence)) return;
    if (const Fence now = passed_; std::exchange(before, now) != now) {
      idle = {};
      idle_sleeps = 0;
    } else if (++idle_sleeps == kOverlongSleeps) {
      overlong_ = now + 1;
    }
    if (idle.seconds() > patience_seconds_) hung_ = true;
  }
  fail<DeviceError>("{} has finished no work for {} s; its driver may have hung", device_id_,
                    patience_seconds_);
}

void Timeline::drain(Fence fence) noexcept {
  try {
    await(fence, [] {});
  } catch (const std::exception&) {
    hung_ = true;
    raise_to(abandoned_, fence);
    device_.abandon();
  }
}

bool Timeline::has_abandoned_work() noexcept {
  try {
    return !has_passed(abandoned_);
  } catch (const std::exception&) {
    return true;
  }
}

}  // namespace sporkle::hal
