// A container's limits: the tightest of the process's cgroup (v1 or v2) and its ancestors. `root`
// is where /proc and /sys are found.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace sporkle::os {

/// A cpuset, or a quota rounded up.
std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root = "/");

std::optional<std::size_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

}  // namespace sporkle::os
