// What the handles Device and Tensor point to, and the way into them.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "core/host_recycler.hpp"
#include "core/process.hpp"
#include "core/thread_pool.hpp"
#include "device/runtime.hpp"
#include "runtime/background.hpp"
#include "sporkle/device.hpp"
#include "sporkle/stream.hpp"
#include "sporkle/tensor.hpp"
#include "tune/tuner.hpp"

namespace sporkle::detail {

class PlanCache;

/// An open device, with what its context lends it. It may outlive the context.
struct DeviceState : Pinned {
  DeviceState(const hal::Adapter& adapter, const std::shared_ptr<ThreadPool>& threads,
              std::shared_ptr<HostRecycler> host_memory, const hal::Options& options, Warn warn);
  ~DeviceState();

  [[nodiscard]] ThreadPool& host_threads() const { return *tuner.bench().threads; }

  Birthplace birthplace;
  Background background;
  std::shared_ptr<HostRecycler> recycler;
  hal::Runtime runtime;
  tuning::Tuner tuner;

  /// For the calls whose weights come with them, which have no object of their own.
  std::unique_ptr<PlanCache> one_shot_plans;

  hal::Reclaimer reclaimer{runtime.caches(), [this] { recycler->trim(); }};
};

struct TensorState {
  Device device;  // First, so that the buffer goes back before its device may close.
  Shape shape;
  DType dtype;
  std::optional<Layout> layout;
  std::shared_ptr<const hal::Buffer> buffer;
  std::atomic<hal::Fence> written = 0;
};

/// The way into the handles, for the library's own use.
struct Access {
  static Device make(std::shared_ptr<DeviceState> state) { return {std::move(state), nullptr}; }
  static Device make(std::shared_ptr<ContextState> automatic) {
    return {nullptr, std::move(automatic)};
  }
  static Tensor make(std::shared_ptr<TensorState> state) { return Tensor(std::move(state)); }
  static Stream make(std::shared_ptr<StreamState> state) { return Stream(std::move(state)); }
  /// The device itself or, for "auto", the one that its tensors are on.
  static Device fixed(const Device& device);
  /// The device itself or, for "auto", the CPU. Asking loads no driver.
  static Device nearest(const Device& device);
  static DeviceState& state(const Device& device) {
    DeviceState& state = device.state_ ? *device.state_ : *fixed(device).state_;
    state.birthplace.require_here("this device was opened");
    return state;
  }
  /// Null for a device that was named.
  static ContextState* automatic(const Device& device) { return device.automatic_.get(); }
  /// For a result, whose memory the device's context may use again.
  static Array make(const Device& device, const Shape& shape, DType dtype) {
    DeviceState& owner = state(device);
    return owner.runtime.retrying([&] { return Array(shape, dtype, owner.recycler); });
  }
  static TensorState& state(const Tensor& tensor) { return *tensor.state_; }
};

inline hal::Runtime& runtime_of(const Device& device) {
  return Access::state(device).runtime;
}

/// `fence` is that of the work which writes it.
inline void note_written(TensorState& tensor, hal::Fence fence) {
  tensor.written.store(fence, std::memory_order_release);
  runtime_of(tensor.device).faults().renew(tensor.buffer);
}

}  // namespace sporkle::detail
