// An open device, with what every backend would otherwise write for itself: pooled memory, staged
// transfers, waiting, and reuse of compiled programs. Thread-safe. It outlives all that it hands
// out.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/pinned.hpp"
#include "core/thread_pool.hpp"
#include "device/backend.hpp"
#include "device/buffer_pool.hpp"
#include "device/faults.hpp"
#include "device/program_cache.hpp"
#include "device/replay.hpp"
#include "device/staging.hpp"
#include "device/timeline.hpp"
#include "sporkle/array.hpp"

namespace sporkle::hal {

/// What a write to unified memory does while earlier work is running.
enum class IfBusy : std::uint8_t {
  stage,  ///< It queues behind that work, which takes a second copy.
  wait,
};

class Runtime : Pinned {
 public:
  /// `threads` do the host's part of large transfers.
  explicit Runtime(const Adapter& adapter, const Warn& warn = {},
                   std::shared_ptr<ThreadPool> threads = std::make_shared<ThreadPool>(1));

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] const Capabilities& capabilities() const { return capabilities_; }
  /// Takes what measuring the device has found, before anything else has used it.
  void amend(DeviceInfo info, Capabilities capabilities) {
    info_ = std::move(info);
    capabilities_ = std::move(capabilities);
  }
  [[nodiscard]] Timeline& timeline(Queue queue = Queue::compute) {
    return timelines_.at(static_cast<std::size_t>(queue));
  }
  [[nodiscard]] Faults& faults() { return faults_; }
  [[nodiscard]] Residency* residency() { return device_->residency(); }
  /// Asks the driver. The reason, if the device is lost for good.
  [[nodiscard]] std::optional<std::string> loss();

  /// An OutOfMemoryError begins with `what`.
  Lease allocate(std::size_t bytes, std::string_view what, Lifetime lifetime = Lifetime::brief);
  /// For a tensor, which may be larger than a kernel can index. If memory is unified, it is of the
  /// kind given.
  Lease allocate_tensor(std::size_t bytes, Memory memory);
  /// Not pooled, so its owner waits for the work that uses it before dropping it.
  std::unique_ptr<Buffer> allocate_mapped(std::size_t bytes, Memory memory, std::string_view what);

  /// What the runtime gives up before it reports that memory has run out.
  [[nodiscard]] Caches& caches() { return caches_; }
  /// Calls `allocate`. If memory runs out, it frees all that is only cached and calls it again.
  template <class Allocate>
  auto retrying(const Allocate& allocate) {
    return pool_.retrying(allocate);
  }
  /// Returns the pool's idle buffers to the system.
  void trim() noexcept { pool_.trim(); }

  std::shared_ptr<const Program> compile(const Source& source);

  [[nodiscard]] std::int64_t shaders_compiled() const { return shaders_compiled_; }
  /// How often a plan has been asked to pack weights.
  [[nodiscard]] std::int64_t weights_packed() const { return weights_packed_; }
  void count_packing() { ++weights_packed_; }

  [[nodiscard]] CommandList command_list() const;
  std::unique_ptr<Replay> record(const CommandList& commands, Timing timing = Timing::off,
                                 Queue queue = Queue::compute);
  /// Records the commands and submits them, each submission as soon as it is recorded.
  std::unique_ptr<Replay> start(const CommandList& commands);
  /// As Replay::run_timed, by the device's clock if it has one.
  Fence run_timed(const Replay::Next& next);

  /// Stores `values` densely as `dtype`. They may change as soon as it returns.
  Fence write(const Buffer& buffer, const ArrayView& values, DType dtype,
              IfBusy if_busy = IfBusy::stage);

  /// Fills `values` from the buffer, after all the work submitted so far.
  void read(const Buffer& buffer, Array& values);
  void read(const Buffer& buffer, void* destination, std::size_t bytes);

 private:
  [[nodiscard]] bool reaches(const Buffer& buffer) const {
    return capabilities_.unified_memory && buffer.mapping() != nullptr;
  }

  std::shared_ptr<ThreadPool> threads_;
  DeviceInfo info_;
  Capabilities capabilities_;
  std::unique_ptr<Device> device_;
  std::array<Timeline, kQueues> timelines_;
  Caches caches_;
  BufferPool pool_;
  Staging staging_;
  Faults faults_{*this};

  std::atomic<std::int64_t> shaders_compiled_ = 0;
  std::atomic<std::int64_t> weights_packed_ = 0;
  ProgramCache programs_;
};

}  // namespace sporkle::hal
