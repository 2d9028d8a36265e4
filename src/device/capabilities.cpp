#include "device/capabilities.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "core/error.hpp"
#include "core/text.hpp"

namespace sporkle::hal {
namespace {

std::string shortfall(const GpuLimits& limits) {
  const auto lacks = [](auto offered, auto needed, const char* what) {
    return fmt::format("it offers {} {}, and Sporkle needs {}", offered, what, needed);
  };
  if (limits.buffers < baseline::kDescriptors) {
    return lacks(limits.buffers, baseline::kDescriptors, "storage buffers per kernel");
  }
  if (limits.threads < baseline::kThreads) {
    return lacks(limits.threads, baseline::kThreads, "threads per workgroup");
  }
  if (limits.shared_memory_bytes < baseline::kSharedMemoryBytes) {
    return lacks(limits.shared_memory_bytes, baseline::kSharedMemoryBytes,
                 "bytes of shared memory");
  }
  if (limits.groups < baseline::kGroups) {
    return lacks(limits.groups, baseline::kGroups, "workgroups per launch");
  }
  return {};
}

// No graphics API describes the cores, so these are figures typical of each kind of device. A
// real GPU is taken to be as slow as the slowest until its first use has rated it.
Machine typical_machine(DeviceKind kind, int cores, const Options& options) {
  Machine machine{.cores = cores,
                  .lanes = 128,
                  .cycles_per_second = 1.8e9,
                  .near_bytes = 128 * kKiB,
                  .private_bytes = 128 * kKiB,
                  .register_bytes = 256 * kKiB,
                  .bytes_per_cycle = 24,
                  .latency_cycles = 400,
                  .launch_seconds = 2e-6};
  if (kind == DeviceKind::software) {
    machine.cores = options.threads;
    machine.lanes = 1;
    machine.matrix_speedup = 8;  // It stands in for a card, and is never rated.
  } else if (cores == 0) {
    machine.cores = 1;
    machine.cores_are_guessed = true;
  }
  machine.shared_cache_bytes = static_cast<std::size_t>(machine.cores) * 256 * kKiB;
  machine.memory_bytes_per_second =
      machine.cores * (kind == DeviceKind::integrated_gpu ? 6e9 : 2e10);
  if (kind != DeviceKind::software) {
    constexpr double kSlowestFlops = 1e10;
    machine.slowdown = machine.peak_flops() / kSlowestFlops;
    machine.is_unmeasured = true;
  }
  return machine;
}

}  // namespace

void require_fits(const DeviceInfo& info, const Capabilities& device, std::size_t bytes,
                  std::string_view what) {
  if (bytes <= device.max_buffer_bytes) return;
  fail<OutOfMemoryError>("{} needs {}, and one buffer on {} holds at most {}", what,
                         format_bytes(bytes), info.id, format_bytes(device.max_buffer_bytes));
}

Capabilities gpu_capabilities(const GpuLimits& limits, const Options& options, DeviceInfo& info) {
  if (info.unusable_reason.empty()) info.unusable_reason = shortfall(limits);

  Capabilities capabilities;
  // Kernels index elements, of two bytes at least, with 32-bit signed constants.
  capabilities.max_buffer_bytes =
      std::min(limits.buffer_bytes, (4096 * kMiB) - 1) / kBufferGrain * kBufferGrain;
  capabilities.max_scratch_bytes = std::min(
      capabilities.max_buffer_bytes, info.memory_bytes > 0 ? info.memory_bytes / 32 : 64 * kMiB);
  capabilities.max_groups = baseline::kGroups;
  capabilities.max_threads = baseline::kThreads;
  capabilities.shared_memory_bytes = baseline::kSharedMemoryBytes;
  if (options.use(Feature::extended_limits, true, info)) {
    capabilities.max_groups = limits.groups;
    capabilities.shared_memory_bytes = limits.shared_memory_bytes;
    capabilities.max_threads = limits.threads;
  }
  capabilities.float64 = options.use(Feature::float64, limits.float64, info);
  capabilities.int64 = options.use(Feature::int64, limits.int64, info);
  if (info.kind == DeviceKind::software) capabilities.max_loop_iterations = 65535;
  // A tenth of the least patient watchdog's time, which leaves room for error.
  capabilities.max_submission_seconds = 0.05;
  capabilities.machine = typical_machine(info.kind, limits.cores, options);
  if (info.kind != DeviceKind::software) {
    constexpr std::int64_t kUsualRegisters = 128;  // As on Intel's and Apple's.
    capabilities.machine.thread_registers =
        limits.thread_registers > 0 ? limits.thread_registers : kUsualRegisters;
  }
  return capabilities;
}

}  // namespace sporkle::hal
