#pragma once

#include <cstddef>
#include <memory>

namespace sporkle {

/// A cache line, and the widest SIMD vector.
constexpr std::size_t kHostAlignment = 64;

struct FreeHostMemory {
  std::size_t mapped_bytes = 0;  ///< Zero if it is from the heap.

  void operator()(std::byte* data) const;
};

using HostMemory = std::unique_ptr<std::byte, FreeHostMemory>;

/// Uninitialised and aligned. Throws OutOfMemoryError, also for more than the machine has: Linux
/// might grant that, and kill the process when it is used.
HostMemory allocate_host(std::size_t bytes);

/// As allocate_host, but all except small blocks are pages of their own, which go back to the
/// system as soon as they are freed. The heap may keep what it is given.
HostMemory allocate_pages(std::size_t bytes);

/// The machine's, or its container's limit if that is lower.
std::size_t physical_memory_bytes();

}  // namespace sporkle
