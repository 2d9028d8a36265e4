#include "core/cpu_count.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "core/cgroup.hpp"

namespace sporkle {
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

}  // namespace sporkle
