#include "support/saboteur.hpp"

#include <map>
#include <mutex>
#include <thread>

#include "sporkle/error.hpp"
#include "support/wrapped_device.hpp"

namespace sporkle::testing {
namespace {

class SabotagedDevice final : public WrappedDevice {
 public:
  SabotagedDevice(std::unique_ptr<hal::Device> honest, Saboteur& saboteur)
      : WrappedDevice(std::move(honest)), saboteur_(saboteur) {
    saboteur_.is_open = true;
  }
  ~SabotagedDevice() override { saboteur_.is_open = false; }

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory memory) override {
    count<OutOfMemoryError>();
    return WrappedDevice::allocate(bytes, memory);
  }
  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    count<DeviceError>("sabotage of a compilation");
    return WrappedDevice::compile(source);
  }
  std::unique_ptr<hal::Recording> record(hal::Queue queue, std::span<const hal::Command> commands,
                                         hal::Timing timing) override {
    count<DeviceError>();
    auto recording = WrappedDevice::record(queue, commands, timing);
    const std::scoped_lock lock(submitting_);
    queues_[recording.get()] = queue;
    return recording;
  }

  hal::Fence submit(hal::Recording& recording, hal::Dependency after) override {
    const std::scoped_lock lock(submitting_);
    count<DeviceError>();
    if (is(Saboteur::Fault::hung)) return ++never_;
    const hal::Fence fence = WrappedDevice::submit(recording, after);
    if (saboteur_.fault != Saboteur::Fault::once) settle(recording, fence);
    return fence;
  }
  hal::Fence completed(hal::Queue queue) override {
    require_not_lost();
    return WrappedDevice::completed(queue);
  }
  void wait(hal::Queue queue, hal::Fence fence, std::chrono::nanoseconds timeout) override {
    require_not_lost();
    if (fence < kNever) WrappedDevice::wait(queue, fence, timeout);
    std::this_thread::yield();
  }

 private:
  static constexpr hal::Fence kNever = hal::Fence{1} << 40;

  [[nodiscard]] bool is(Saboteur::Fault fault) const {
    return saboteur_.has_struck() && saboteur_.fault == fault;
  }

  void require_not_lost() const {
    if (is(Saboteur::Fault::lost)) throw DeviceError("sabotage: the device was lost");
  }

  template <class Failure>
  void count(const char* message = "sabotage") {
    if (saboteur_.calls_left-- == 0 && is(Saboteur::Fault::once)) throw Failure(message);
    require_not_lost();
  }

  // A device that is really lost touches no more memory, so this one has nothing under way.
  void settle(const hal::Recording& recording, hal::Fence fence) {
    const hal::Queue queue = queues_.at(&recording);
    while (WrappedDevice::completed(queue) < fence)
      WrappedDevice::wait(queue, fence, std::chrono::milliseconds(10));
  }

  Saboteur& saboteur_;
  std::mutex submitting_;
  std::map<const hal::Recording*, hal::Queue> queues_;
  hal::Fence never_ = kNever;
};

}  // namespace

hal::Adapter Saboteur::wrap(hal::Adapter adapter) {
  if (fault == Fault::hung) adapter.capabilities.patience_seconds = 0.002;
  adapter.open = [this, open = adapter.open] {
    return std::make_unique<SabotagedDevice>(open(), *this);
  };
  return adapter;
}

}  // namespace sporkle::testing
