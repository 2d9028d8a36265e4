#pragma once

#include <filesystem>
#include <optional>

namespace sporkle {

/// The CPUs that the process may use: its affinity mask, cut to its container's quota.
int usable_cpus();

/// The tightest CPU quota, rounded up, of the process's cgroup (v1 or v2) and its ancestors.
/// `root` is where /proc and /sys are found.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace sporkle
