#include "support/simulated_gpu.hpp"

#include <gtest/gtest.h>

#include <condition_variable>
#include <thread>

#include "backends/cpu/backend.hpp"
#include "core/stopwatch.hpp"
#include "runtime/context.hpp"
#include "sporkle/error.hpp"
#include "support/wrapped_device.hpp"

namespace sporkle::testing {
namespace {

struct Recording final : hal::Recording {
  [[nodiscard]] hal::Interval interval() const override { return last_run; }

  std::size_t queue = 0;
  std::unique_ptr<hal::Recording> on_cpu;
  hal::Interval last_run;
};

class Driver final : public WrappedDevice {
 public:
  Driver(std::unique_ptr<hal::Device> cpu, SimulatedGpu& gpu)
      : WrappedDevice(std::move(cpu)), gpu_(gpu) {
    for (std::size_t queue = 0; queue < hal::kQueues; ++queue) {
      lines_[queue].pending.reserve(256);
      lines_[queue].thread =
          std::jthread([this, queue](const std::stop_token& stop) { serve(queue, stop); });
    }
  }

  std::unique_ptr<hal::Recording> record(hal::Queue queue, std::span<const hal::Command> commands,
                                         hal::Timing timing) override {
    auto recording = std::make_unique<Recording>();
    recording->queue = static_cast<std::size_t>(queue);
    recording->on_cpu = WrappedDevice::record(queue, commands, timing);
    return recording;
  }

  hal::Fence submit(hal::Recording& submitted, hal::Dependency after) override {
    if (gpu_.is_lost) throw DeviceError("the device was lost");
    auto& recording = static_cast<Recording&>(submitted);
    const std::scoped_lock lock(mutex_);
    Line& line = lines_.at(recording.queue);
    line.pending.emplace_back(&recording, after);
    changed_.notify_all();
    return line.completed + line.pending.size();
  }

  hal::Fence completed(hal::Queue queue) override {
    const std::scoped_lock lock(mutex_);
    return lines_.at(static_cast<std::size_t>(queue)).completed;
  }

  void wait(hal::Queue queue, hal::Fence fence, std::chrono::nanoseconds timeout) override {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [&] { return has_passed({queue, fence}); });
  }

 private:
  struct Line {
    std::vector<std::pair<Recording*, hal::Dependency>> pending;
    hal::Fence completed = 0;
    std::jthread thread;
  };

  [[nodiscard]] bool has_passed(hal::Dependency point) const {
    return lines_.at(static_cast<std::size_t>(point.queue)).completed >= point.fence;
  }

  void serve(std::size_t queue, const std::stop_token& stop) {
    Line& line = lines_.at(queue);
    const std::chrono::duration<double> duration =
        std::array{gpu_.compute, gpu_.upload, gpu_.download}.at(queue);
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] {
      return !line.pending.empty() && has_passed(line.pending.front().second);
    })) {
      Recording& recording = *line.pending.front().first;
      lock.unlock();
      while (queue == 0 && gpu_.is_stalled) std::this_thread::yield();
      const double start = clock_.seconds();
      std::this_thread::sleep_for(duration);
      WrappedDevice::submit(*recording.on_cpu, {});
      recording.last_run = {start, start + duration.count()};
      ++gpu_.finished.at(queue);
      lock.lock();
      line.pending.erase(line.pending.begin());
      ++line.completed;
      changed_.notify_all();
    }
  }

  SimulatedGpu& gpu_;
  Stopwatch clock_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::array<Line, hal::kQueues> lines_;
};

}  // namespace

hal::Adapter SimulatedGpu::adapter() {
  hal::Adapter adapter = cpu::backend().discover({}).front();
  adapter.info.kind = DeviceKind::discrete_gpu;
  adapter.capabilities.is_host = adapter.capabilities.unified_memory = false;
  adapter.capabilities.copy_queues = true;
  adapter.open = [this, open = adapter.open] { return std::make_unique<Driver>(open(), *this); };
  return adapter;
}

Device open_alone(const hal::Adapter& adapter) {
  const hal::Backend backend{"test",
                             [=](const hal::Options& /*options*/) { return std::vector{adapter}; }};
  detail::ContextState context({backend}, {.threads = 2},
                               [](std::string_view warning) { FAIL() << warning; });
  return context.open(context.registry().host());
}

}  // namespace sporkle::testing
