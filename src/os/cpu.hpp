// The host's processors, and how many of them this process may use.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace sporkle::os {

/// An equal share of the machine's or the container's CPUs, and no more than the affinity mask.
int usable_cpus(int sharers = 1);

/// The maker's name for the processor, or else "CPU".
std::string processor_name();

/// The size of the data cache at a level from 1 to 3, if the system knows it.
std::optional<std::size_t> cache_bytes(int level);

}  // namespace sporkle::os
