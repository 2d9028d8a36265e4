#include "core/cpu_count.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

#include "core/math.hpp"
#include "core/text.hpp"

namespace sporkle {
namespace {

namespace fs = std::filesystem;

// Both versions give microseconds per period. "max" and -1 mean no quota.
std::optional<int> quota_of(const fs::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (std::ifstream version2(group / "cpu.max"); version2) {
    version2 >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::min<std::int64_t>(ceil_div(quota, period), std::numeric_limits<int>::max());
}

// Both versions give a list such as "0-3,8".
std::optional<int> cpuset_of(const fs::path& group) {
  std::string list;
  std::ifstream(group / "cpuset.cpus.effective") >> list;
  std::ifstream(group / "cpuset.effective_cpus") >> list;
  int cpus = 0;
  for (const std::string& range : split(list, ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_number<int>(range.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_number<int>(range.substr(dash + 1));
    if (first && last) cpus += *last - *first + 1;
  }
  return cpus > 0 ? std::optional(cpus) : std::nullopt;
}

int cpus_in_affinity_mask() {
  std::array<cpu_set_t, 16> mask{};  // One set holds only 1,024 CPUs.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) == 0) {
    return CPU_COUNT_S(sizeof(mask), mask.data());
  }
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {  // "ID:CONTROLLERS:PATH"
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && controllers.find("cpu") == std::string::npos) continue;

    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path(line.substr(second + 1)).relative_path();;
         group = group.parent_path()) {
      for (const auto limit : {quota_of(mount / group), cpuset_of(mount / group)}) {
        if (limit) tightest = std::min(*limit, tightest.value_or(*limit));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

int usable_cpus(int sharers) {
  const auto online = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  const int shared = std::min(online, cgroup_cpu_limit().value_or(online));
  return std::clamp(shared / sharers, 1, cpus_in_affinity_mask());
}

}  // namespace sporkle
