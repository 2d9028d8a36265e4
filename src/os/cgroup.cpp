#include "os/cgroup.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

namespace sporkle::os {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> groups_of(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> groups;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {  // "ID:CONTROLLERS:PATH"
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && controllers.find(controller) == std::string::npos) continue;

    for (fs::path group = fs::path(line.substr(second + 1)).relative_path();;
         group = group.parent_path()) {
      groups.push_back(root / "sys/fs/cgroup" / controllers / group);
      if (group.empty()) break;
    }
  }
  return groups;
}

template <class Limit>
void tighten(std::optional<Limit>& tightest, std::optional<Limit> limit) {
  if (limit) tightest = std::min(*limit, tightest.value_or(*limit));
}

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
  return std::min<std::int64_t>(((quota - 1) / period) + 1, std::numeric_limits<int>::max());
}

// Both versions give a list such as "0-3,8".
std::optional<int> cpuset_of(const fs::path& group) {
  std::ifstream list(group / "cpuset.cpus.effective");
  if (!list) list.open(group / "cpuset.effective_cpus");
  int cpus = 0;
  for (int first = 0; list >> first;) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    cpus += last - first + 1;
    list.ignore();
  }
  return cpus > 0 ? std::optional(cpus) : std::nullopt;
}

// No limit is "max" in version 2, and a huge number in version 1.
std::optional<std::size_t> memory_of(const fs::path& group) {
  std::ifstream limit(group / "memory.max");
  if (!limit) limit.open(group / "memory.limit_in_bytes");
  std::size_t bytes = 0;
  return limit >> bytes ? std::optional(bytes) : std::nullopt;
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const fs::path& root) {
  std::optional<int> tightest;
  for (const fs::path& group : groups_of(root, "cpu")) {
    tighten(tightest, quota_of(group));
    tighten(tightest, cpuset_of(group));
  }
  return tightest;
}

std::optional<std::size_t> cgroup_memory_limit(const fs::path& root) {
  std::optional<std::size_t> tightest;
  for (const fs::path& group : groups_of(root, "memory")) tighten(tightest, memory_of(group));
  return tightest;
}

}  // namespace sporkle::os
