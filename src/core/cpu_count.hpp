#pragma once

#include <filesystem>
#include <optional>

namespace sporkle {

/// An equal share of the machine's or the container's CPUs, and no more than the affinity mask.
int usable_cpus(int sharers = 1);

/// The tightest cpuset or quota, rounded up, of the process's cgroup (v1 or v2) and its ancestors.
/// `root` is where /proc and /sys are found.
std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root = "/");

}  // namespace sporkle
