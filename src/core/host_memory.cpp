#include "core/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "core/cgroup.hpp"
#include "core/error.hpp"
#include "core/math.hpp"
#include "core/text.hpp"

namespace sporkle {

std::size_t physical_memory_bytes() {
  static const std::size_t kBytes = [] {
    const auto fitted = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    return std::min(fitted, cgroup_memory_limit().value_or(fitted));
  }();
  return kBytes;
}

HostMemory allocate_host(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 * kMiB;
  const bool large = bytes >= kHugePage;
  if (large && bytes > physical_memory_bytes()) {
    fail<OutOfMemoryError>("cannot allocate {}: this machine has {} of memory", format_bytes(bytes),
                           format_bytes(physical_memory_bytes()));
  }
  const std::size_t alignment = large ? kHugePage : kHostAlignment;
  const std::size_t size = round_up(std::max<std::size_t>(bytes, 1), alignment);
  HostMemory memory(static_cast<std::byte*>(std::aligned_alloc(alignment, size)));
  if (!memory) fail<OutOfMemoryError>("cannot allocate {} of host memory", format_bytes(bytes));
  // Kernels stride across image planes, which small pages turn into TLB misses. Only a hint.
  if (large) madvise(memory.get(), size, MADV_HUGEPAGE);
  return memory;
}

}  // namespace sporkle
