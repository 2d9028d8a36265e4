#include "os/cpu.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <thread>

#include "os/cgroup.hpp"

namespace sporkle::os {
namespace {

int cpus_in_affinity_mask() {
  std::array<cpu_set_t, 16> mask{};  // One set holds only 1,024 CPUs.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) == 0) {
    return CPU_COUNT_S(sizeof(mask), mask.data());
  }
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace

int usable_cpus(int sharers) {
  const auto online = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  const int shared = std::min(online, cgroup_cpu_limit().value_or(online));
  return std::clamp(shared / sharers, 1, cpus_in_affinity_mask());
}

std::string processor_name() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {  // "model name\t: NAME"
    const std::size_t first = line.find_first_not_of(": ", line.find(':'));
    if (line.starts_with("model name") && first != std::string::npos)
      return line.substr(first, line.find_last_not_of(' ') + 1 - first);
  }
  return "CPU";
}

std::optional<std::size_t> cache_bytes(int level) {
  constexpr int kNames[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
  const auto bytes = sysconf(kNames[level - 1]);
  return bytes > 0 ? std::optional(static_cast<std::size_t>(bytes)) : std::nullopt;
}

}  // namespace sporkle::os
