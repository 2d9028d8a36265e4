// What the public handles point to.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "core/host_recycler.hpp"
#include "core/lru_cache.hpp"
#include "core/process.hpp"
#include "core/thread_pool.hpp"
#include "device/runtime.hpp"
#include "ops/conv/problem.hpp"
#include "plan/plan.hpp"
#include "sporkle/device.hpp"
#include "sporkle/stream.hpp"
#include "sporkle/tensor.hpp"
#include "tune/tuner.hpp"

namespace sporkle::detail {

struct DeviceState {
  DeviceState(const hal::Adapter& adapter, const std::shared_ptr<ThreadPool>& threads,
              std::shared_ptr<HostRecycler> host_memory, const hal::Options& options, Warn warn)
      : recycler(std::move(host_memory)),
        runtime(adapter, warn, threads),
        tuner({runtime, threads, options.cache, std::move(warn), options.disabled}) {}

  [[nodiscard]] ThreadPool& host_threads() const { return *tuner.bench().threads; }

  Birthplace birthplace;
  std::shared_ptr<HostRecycler> recycler;
  hal::Runtime runtime;
  tuning::Tuner tuner;

  /// By problem and forced algorithm; see one_shot.hpp.
  std::mutex one_shot_mutex;
  LruCache<std::pair<conv::Problem, std::string>, std::shared_ptr<plan::Plan>> one_shot_plans{16};
};

struct TensorState {
  Device device;  // First, so that the buffer goes back before its device may close.
  Shape shape;
  DType dtype;
  std::optional<Layout> layout;
  std::shared_ptr<const hal::Buffer> buffer;
  std::atomic<hal::Fence> written = 0;
};

/// The way into the handles, for the API's own implementation.
struct Access {
  static Device make(std::shared_ptr<DeviceState> state) { return {std::move(state), nullptr}; }
  static Device make(std::shared_ptr<ContextState> automatic) {
    return {nullptr, std::move(automatic)};
  }
  static Tensor make(std::shared_ptr<TensorState> state) { return Tensor(std::move(state)); }
  static Stream make(std::shared_ptr<StreamState> state) { return Stream(std::move(state)); }
  /// The device itself or, for "auto", the one that its tensors are on.
  static Device fixed(const Device& device);
  static DeviceState& state(const Device& device) {
    DeviceState& state = device.state_ ? *device.state_ : *fixed(device).state_;
    state.birthplace.require_here("this device was opened");
    return state;
  }
  /// Null for a device that was named.
  static ContextState* automatic(const Device& device) { return device.automatic_.get(); }
  /// For a result, whose memory the device's context may use again.
  static Array make(const Device& device, const Shape& shape, DType dtype) {
    return {shape, dtype, state(device).recycler};
  }
  static TensorState& state(const Tensor& tensor) { return *tensor.state_; }
};

inline hal::Runtime& runtime_of(const Device& device) {
  return Access::state(device).runtime;
}

}  // namespace sporkle::detail
