#include "backends/cpu/backend.hpp"

#include <fmt/format.h>
#include <hwy/targets.h>
#include <unistd.h>

#include <fstream>
#include <string>

#include "backends/cpu/device.hpp"
#include "core/host_memory.hpp"
#include "core/text.hpp"

namespace sporkle::cpu {
namespace {

std::string processor_name() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() == 2 && fields[0] == "model name") return fields[1];
  }
  return "CPU";
}

hal::Simd best_simd(const hal::Options& options, DeviceInfo& info) {
  const auto supported = hwy::SupportedTargets();
  if (!options.use(hal::Feature::avx2, (supported & HWY_AVX2) != 0, info)) {
    return hal::Simd::baseline;
  }
  const bool avx512 = options.use(hal::Feature::avx512, (supported & HWY_AVX3) != 0, info);
  return avx512 ? hal::Simd::avx512 : hal::Simd::avx2;
}

std::size_t cache_bytes(int name, std::size_t if_unknown) {
  const auto bytes = sysconf(name);
  return bytes > 0 ? static_cast<std::size_t>(bytes) : if_unknown;
}

hal::Machine describe_machine(hal::Simd simd, int threads) {
  constexpr int kVectorUnits = 2;
  constexpr int kLanes[] = {4, 8, 16};  // By Simd.
  return {.cores = threads,
          .lanes = kVectorUnits * kLanes[static_cast<int>(simd)],
          .cycles_per_second = 3e9,
          .near_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 32 * kKiB),
          .private_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, 512 * kKiB),
          .bytes_per_cycle = 8,
          .unevenness = threads > 1 ? 0.4 : 0,  // Cores are shared, and not all alike.
          .launch_seconds = 1e-6,
          .shared_cache_bytes = cache_bytes(_SC_LEVEL3_CACHE_SIZE, 8 * kMiB),
          .memory_bytes_per_second = 1e10 * std::min(threads, 8)};
}

std::vector<hal::Adapter> discover(const hal::Options& options) {
  const int threads = options.threads;
  hal::Adapter adapter;
  adapter.info.name = processor_name();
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
