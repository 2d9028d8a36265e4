#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

namespace sporkle {

/// A cache line, and the widest SIMD vector.
constexpr std::size_t kHostAlignment = 64;

struct FreeHostMemory {
  void operator()(std::byte* data) const { std::free(data); }
};

using HostMemory = std::unique_ptr<std::byte, FreeHostMemory>;

/// Uninitialised and aligned. Throws OutOfMemoryError, also for more than the machine has: Linux
/// might grant that, and kill the process when it is used.
HostMemory allocate_host(std::size_t bytes);

/// The machine's, or its container's limit if that is lower.
std::size_t physical_memory_bytes();

}  // namespace sporkle
