#include "support/metered_gpu.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "schedule/backends.hpp"
#include "schedule/registry.hpp"
#include "sporkle/error.hpp"
#include "support/wrapped_device.hpp"

namespace sporkle::testing {
namespace {

struct MeteredRecording final : hal::Recording {
  [[nodiscard]] hal::Interval interval() const override { return last_run; }

  std::vector<hal::Command> commands;
  std::unique_ptr<hal::Recording> real;
  hal::Interval last_run;
};

class MeteredDriver final : public WrappedDevice {
 public:
  MeteredDriver(const hal::Adapter& real, MeteredGpu& gpu)
      : WrappedDevice(real.open()), units_(real.capabilities.matrix_units), gpu_(gpu) {
    ++gpu_.openings;
  }

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory memory) override {
    if (memory == hal::Memory::device && bytes > gpu_.most_bytes)
      throw OutOfMemoryError("the simulated memory is full");
    return WrappedDevice::allocate(bytes, memory);
  }

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    if (gpu_.on_compiling) gpu_.on_compiling();
    const auto& glsl = std::get<hal::GlslSource>(source);
    gpu_.ratings += glsl.shader->name.starts_with("probe_multiply_add") ? 1 : 0;
    gpu_.matrix_kernels += glsl.uses_matrix_units && !is_probe(glsl) ? 1 : 0;
    auto program = WrappedDevice::compile(source);
    const std::scoped_lock lock(mutex_);
    sources_.insert_or_assign(program.get(), glsl);
    return program;
  }

  std::unique_ptr<hal::Recording> record(hal::Queue /*queue*/,
                                         std::span<const hal::Command> commands,
                                         hal::Timing /*timing*/) override {
    auto recording = std::make_unique<MeteredRecording>();
    recording->commands.assign(commands.begin(), commands.end());
    std::vector<hal::Command> real;
    const std::scoped_lock lock(mutex_);
    for (const hal::Command& command : commands) {
      real.push_back(command);
      if (auto* const launch = std::get_if<hal::Launch>(&real.back())) alter(*launch, real);
    }
    recording->real = WrappedDevice::record(hal::Queue::compute, real, hal::Timing::off);
    return recording;
  }

  hal::Fence submit(hal::Recording& submitted, hal::Dependency /*after*/) override {
    auto& recording = static_cast<MeteredRecording&>(submitted);
    const std::scoped_lock lock(mutex_);
    const hal::Fence real = WrappedDevice::submit(*recording.real, {});
    while (WrappedDevice::completed(hal::Queue::compute) < real)
      WrappedDevice::wait(hal::Queue::compute, real, std::chrono::seconds(1));

    double seconds = 0;
    for (const hal::Command& command : recording.commands)
      seconds += std::visit([this](const auto& each) { return this->seconds_of(each); }, command);
    const double start = std::max(now_, ends_.back());
    recording.last_run = {start, ends_.emplace_back(start + seconds)};
    if (gpu_.has_stuck_clock) recording.last_run = {};
    gpu_.longest_submission = std::max<double>(gpu_.longest_submission, seconds);
    gpu_.busy_seconds = gpu_.busy_seconds + seconds;
    ++gpu_.submissions;
    return ends_.size() - 1;
  }

  hal::Fence completed(hal::Queue /*queue*/) override {
    const std::scoped_lock lock(mutex_);
    return static_cast<hal::Fence>(std::ranges::upper_bound(ends_, now_) - ends_.begin()) - 1;
  }

  void wait(hal::Queue /*queue*/, hal::Fence fence, std::chrono::nanoseconds timeout) override {
    const std::scoped_lock lock(mutex_);
    now_ = std::clamp(ends_.at(fence), now_, now_ + std::chrono::duration<double>(timeout).count());
  }

 private:
  static constexpr double kLaunchSeconds = 2e-6;

  static bool is_probe(const hal::GlslSource& source) {
    return source.shader->name.starts_with("probe_");
  }

  // A rating checks only its first workgroups, and software would take long over a fast card's
  // rest.
  void alter(hal::Launch& launch, std::vector<hal::Command>& real) const {
    constexpr std::size_t kOutputBinding = 4;
    constexpr std::size_t kQuadBytes = 16;
    const hal::GlslSource& source = sources_.at(launch.program);
    if (is_probe(source) && constant_of(source, "QUADS") == 0)
      launch.groups = std::min<std::int64_t>(launch.groups, 16);
    if (!gpu_.wrong_probe.empty() && source.shader->name.starts_with(gpu_.wrong_probe)) {
      const hal::Buffer* const results = launch.buffers.front();
      real.emplace_back(hal::Copy{results, kQuadBytes, results, 0, kQuadBytes});
      return;
    }
    const hal::Buffer* const output = launch.buffers[kOutputBinding];
    if (!gpu_.spoils || output == nullptr || (gpu_.may_spoil && !gpu_.may_spoil(source, launch)))
      return;
    if (const auto byte = gpu_.spoils(source, output->size())) {
      const std::size_t other = *byte < kQuadBytes ? *byte + kQuadBytes : *byte - kQuadBytes;
      real.emplace_back(hal::Copy{output, other, output, *byte, kQuadBytes});
    }
  }

  [[nodiscard]] double seconds_of(const hal::Copy& copy) const {
    return kLaunchSeconds + (2 * static_cast<double>(copy.bytes) / gpu_.bytes_per_second);
  }

  [[nodiscard]] double seconds_of(const hal::Launch& launch) const {
    const hal::GlslSource& source = sources_.at(launch.program);
    const auto constant = [&](const char* name) { return as_double(constant_of(source, name)); };
    if (is_probe(source) && constant("QUADS") > 0)
      return kLaunchSeconds +
             (as_double(launch.groups) * constant("QUADS") * 32 / gpu_.bytes_per_second);

    double flops = hal::kUsualThreads * gpu_.thread_flops;
    if (constant("CHAINS") > 0) {
      flops = 2 * constant("THREADS") * constant("CHAINS") * constant("STEPS");
    } else if (is_probe(source) && units_) {
      flops = 2 * constant("THREADS") / as_double(units_->subgroup_threads) * constant("SUMS") *
              launch.parameters[0] * as_double(units_->shape.products());
    } else if (constant("TILE_M") > 0) {
      flops = 2 * constant("TILE_M") * constant("TILE_N") * gpu_.depth;
    }
    const double clock = gpu_.busy_seconds < gpu_.idle_seconds ? 0.2 : 1;
    const double rate = clock * (source.uses_matrix_units ? gpu_.matrix_flops : gpu_.flops);
    return kLaunchSeconds + (as_double(round_up(launch.groups, gpu_.cores)) * flops / rate);
  }

  std::optional<hal::MatrixUnits> units_;
  MeteredGpu& gpu_;
  std::mutex mutex_;
  std::map<const hal::Program*, hal::GlslSource> sources_;
  std::vector<double> ends_{0};  // By fence.
  double now_ = 0;
};

}  // namespace

std::int64_t constant_of(const hal::GlslSource& source, std::string_view name) {
  const auto list = source.constants.list();
  const auto found = std::ranges::find(list, name, &hal::GlslSource::Constant::name);
  return found != list.end() ? found->value : 0;
}

hal::Adapter MeteredGpu::adapter(const std::string& backend, const hal::Options& options) {
  const hal::Adapter real =
      schedule::Registry(schedule::all_backends(options), options).find(backend);
  hal::Adapter adapter = real;
  adapter.info.kind = kind;
  adapter.info.memory_bytes = 256 * kMiB;
  DeviceInfo scratch = adapter.info;
  adapter.capabilities.machine =
      hal::gpu_capabilities({.cores = states_cores ? cores : 0}, options, scratch).machine;
  adapter.capabilities.has_timestamps = true;
  adapter.capabilities.copy_queues = false;
  adapter.open = [this, real] { return std::make_unique<MeteredDriver>(real, *this); };
  return adapter;
}

}  // namespace sporkle::testing
