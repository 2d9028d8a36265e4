#include "backends/cpu/backend.hpp"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <string>

#include "backends/cpu/device.hpp"
#include "core/host_memory.hpp"
#include "core/math.hpp"
#include "os/cpu.hpp"

namespace sporkle::cpu {
namespace {

hal::Simd best_simd(const hal::Options& options, DeviceInfo& info) {
  const auto supported = hwy::SupportedTargets();
  if (!options.use(hal::Feature::avx2, (supported & HWY_AVX2) != 0, info)) {
    return hal::Simd::baseline;
  }
  const bool avx512 = options.use(hal::Feature::avx512, (supported & HWY_AVX3) != 0, info);
  return avx512 ? hal::Simd::avx512 : hal::Simd::avx2;
}

hal::Machine describe_machine(hal::Simd simd, int threads) {
  constexpr int kVectorUnits = 2;
  constexpr int kLanes[] = {4, 8, 16};  // By Simd.
  return {.cores = threads,
          .lanes = kVectorUnits * kLanes[static_cast<int>(simd)],
          .cycles_per_second = 3e9,
          .near_bytes = os::cache_bytes(1).value_or(32 * kKiB),
          .private_bytes = os::cache_bytes(2).value_or(512 * kKiB),
          .bytes_per_cycle = 8,
          .unevenness = threads > 1 ? 0.4 : 0,  // Cores are shared, and not all alike.
          .launch_seconds = 1e-6,
          .shared_cache_bytes = os::cache_bytes(3).value_or(8 * kMiB),
          .memory_bytes_per_second = 1e10 * std::min(threads, 8)};
}

std::vector<hal::Adapter> discover(const hal::Options& options) {
  const int threads = options.threads;
  hal::Adapter adapter;
  adapter.info.name = os::processor_name();
  adapter.info.driver = fmt::format("{} thread{}", threads, threads == 1 ? "" : "s");
  adapter.info.kind = DeviceKind::cpu;
  adapter.info.memory_bytes = physical_memory_bytes();
  adapter.capabilities.code = hal::Code::native;
  adapter.capabilities.simd = best_simd(options, adapter.info);
  adapter.capabilities.c_compiler = options.c_compiler;
  adapter.capabilities.is_host = true;
  adapter.capabilities.unified_memory = true;
  adapter.capabilities.float64 = adapter.capabilities.int64 = true;
  adapter.capabilities.max_buffer_bytes = physical_memory_bytes();
  adapter.capabilities.machine = describe_machine(adapter.capabilities.simd, threads);
  adapter.open = [threads] { return open_device(threads); };
  return {adapter};
}

}  // namespace

hal::Backend backend() {
  return {.name = "cpu", .discover = discover};
}

}  // namespace sporkle::cpu
