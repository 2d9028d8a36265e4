#include "backends/amd/kfd/events.hpp"

#include <array>
#include <thread>

#include "core/error.hpp"
#include "core/scope_exit.hpp"
#include "core/stopwatch.hpp"

namespace sporkle::amd {
namespace {

std::string describe_fault(const kfd::EventData& fault) {
  std::string_view cause = "which it may not use";
  if (fault.not_present != 0) cause = "where nothing is mapped";
  if (fault.read_only != 0) cause = "which is read-only";
  if (fault.no_execute != 0) cause = "which holds no code";
  return fmt::format(
      "the GPU faulted at the address {:#x}, {}; leave the checks of your own kernels on, to find "
      "a subscript "
      "that is out of bounds",
      fault.va, cause);
}

}  // namespace

Events::Event::Event(Driver& connection, kfd::EventType type) : driver(connection) {
  const kfd::CreateEvent event =
      driver.call(kfd::CreateEvent{.event_type = static_cast<std::uint32_t>(type)});
  id = event.event_id;
  slot = event.event_slot_index;
}

Events::Event::~Event() {
  kfd::DestroyEvent request{id};
  driver.attempt(request);
}

Events::Events(Gpu& gpu)
    : gpu_(gpu),
      wake_(gpu.driver, kfd::EventType::signal),
      memory_fault_(gpu.driver, kfd::EventType::memory),
      reset_(gpu.driver, kfd::EventType::hardware_exception) {}

// The first to see an interrupt resets the event, and a thread just behind it would sleep on. So
// only one sleeps in the kernel, and it wakes the rest.
void Events::sleep(const std::function<bool()>& is_done, std::chrono::nanoseconds timeout) {
  require_not_lost();
  std::unique_lock lock(mutex_);
  if (is_done()) return;
  if (std::exchange(has_sleeper_, true)) {
    woken_.wait_for(lock, timeout);
    return;
  }
  lock.unlock();
  const ScopeExit wake_the_rest([this] {
    const std::scoped_lock again(mutex_);
    has_sleeper_ = false;
    woken_.notify_all();
  });
  sleep_in_kernel(timeout);
}

void Events::sleep_in_kernel(std::chrono::nanoseconds timeout) {
  std::array<kfd::EventData, 3> events{
      {{.event_id = wake_.id}, {.event_id = memory_fault_.id}, {.event_id = reset_.id}}};
  kfd::WaitEvents request{
      .events_ptr = events.data(),
      .num_events = events.size(),
      .timeout = low(std::chrono::ceil<std::chrono::milliseconds>(timeout).count())};
  // To give up would be to free memory that the GPU is still using.
  if (gpu_.driver.attempt(request) != 0) std::this_thread::sleep_for(timeout);
  // Every GPU's faults come to every such event.
  std::string fault;
  if (events[1].gpu_id == gpu_.node.gpu_id) fault = describe_fault(events[1]);
  if (events[2].reset_gpu_id == gpu_.node.gpu_id) fault = "the kernel reset the GPU";
  if (fault.empty()) return;
  gpu_.remember_fault(fault);
  give_up(fault);
}

void Events::await(const std::function<bool()>& is_done,
                   const std::function<std::uint64_t()>& progress, double patience_seconds,
                   std::string_view what) try {
  std::uint64_t before = progress();
  for (Stopwatch idle; !is_done();) {
    if (const std::uint64_t now = progress(); std::exchange(before, now) != now) idle = {};
    if (idle.seconds() > patience_seconds)
      fail<DeviceError>("the GPU has hung: it got no further with {} in {} s", what,
                        patience_seconds);
    sleep(is_done, std::chrono::milliseconds(1));  // Not all progress interrupts.
  }
} catch (const Error& error) {
  give_up(error.what());
}

void Events::give_up(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (!is_lost_) reason_ = reason;
  is_lost_ = true;
  throw DeviceError(reason_);
}

void Events::declare_lost() noexcept {
  const std::scoped_lock lock(mutex_);
  is_lost_ = true;
}

void Events::require_not_lost() {
  if (is_lost_) fail<DeviceError>("the device is lost: {}", reason_);
  gpu_.require_no_fault();
}

}  // namespace sporkle::amd
