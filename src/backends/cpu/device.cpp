#include "backends/cpu/device.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "core/host_memory.hpp"
#include "core/stopwatch.hpp"
#include "core/thread_pool.hpp"
#include "device/host_buffer.hpp"

namespace sporkle::cpu {
namespace {

struct Program final : hal::Program {
  explicit Program(hal::NativeSource source) : kernel(std::move(source)) {}

  hal::NativeSource kernel;
};

struct Recording final : hal::Recording {
  explicit Recording(std::span<const hal::Command> list) : commands(list.begin(), list.end()) {}

  [[nodiscard]] hal::Interval interval() const override { return last_run; }

  std::vector<hal::Command> commands;
  hal::Interval last_run;
};

class Device final : public hal::Device {
 public:
  explicit Device(int threads) : threads_(threads) {}

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory /*memory*/) override {
    return std::make_unique<hal::HostBuffer>(bytes);
  }

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    return std::make_unique<Program>(std::get<hal::NativeSource>(source));
  }

  std::unique_ptr<hal::Recording> record(hal::Queue /*queue*/,
                                         std::span<const hal::Command> commands,
                                         hal::Timing /*timing*/) override {
    return std::make_unique<Recording>(commands);
  }

  hal::Fence submit(hal::Recording& submitted, hal::Dependency /*after*/) override {
    auto& recording = static_cast<Recording&>(submitted);
    const std::scoped_lock lock(queue_);
    const double start = clock_.seconds();
    for (const hal::Command& command : recording.commands) {
      std::visit([this](const auto& each) { this->execute(each); }, command);
    }
    recording.last_run = {start, clock_.seconds()};
    return ++completed_;
  }

  hal::Fence completed(hal::Queue /*queue*/) override { return completed_; }

  void wait(hal::Queue /*queue*/, hal::Fence /*fence*/,
            std::chrono::nanoseconds /*timeout*/) override {}

 private:
  static void execute(const hal::Copy& copy) {
    std::memcpy(copy.destination->mapping() + copy.destination_offset,
                copy.source->mapping() + copy.source_offset, copy.bytes);
  }

  void execute(const hal::Launch& launch) {
    const hal::NativeKernel& kernel = *static_cast<const Program*>(launch.program)->kernel;
    hal::NativeKernel::Buffers buffers{{}, launch.parameters};
    std::ranges::transform(launch.buffers, launch.offsets, buffers.begin(),
                           [](const hal::Buffer* buffer, std::size_t offset) {
                             return buffer != nullptr ? buffer->mapping() + offset : nullptr;
                           });
    reserve_scratch(kernel.scratch_bytes());
    const auto run_group = [&](std::int64_t group, int thread) {
      kernel.run(buffers, launch.first_group + group,
                 scratch_.get() + (static_cast<std::size_t>(thread) * scratch_per_thread_));
    };
    threads_.run(launch.groups, std::cref(run_group));
  }

  void reserve_scratch(std::size_t bytes) {
    if (bytes <= scratch_per_thread_) return;
    // Whole pages, so that one core's prefetcher leaves another's memory alone.
    const std::size_t per_thread = round_up(bytes, 4 * kKiB);
    scratch_ = allocate_host(per_thread * static_cast<std::size_t>(threads_.size()));
    scratch_per_thread_ = per_thread;
  }

  Stopwatch clock_;
  std::mutex queue_;
  std::atomic<hal::Fence> completed_ = 0;
  HostMemory scratch_;
  std::size_t scratch_per_thread_ = 0;
  ThreadPool threads_;
};

}  // namespace

std::unique_ptr<hal::Device> open_device(int threads) {
  return std::make_unique<Device>(threads);
}

}  // namespace sporkle::cpu
