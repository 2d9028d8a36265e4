#pragma once

namespace sporkle {

/// An equal share of the machine's or the container's CPUs, and no more than the affinity mask.
int usable_cpus(int sharers = 1);

}  // namespace sporkle
