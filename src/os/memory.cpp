#include "os/memory.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "os/cgroup.hpp"

namespace sporkle::os {

std::size_t usable_memory_bytes() {
  const auto fitted = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::min(fitted, cgroup_memory_limit().value_or(fitted));
}

std::byte* map_pages(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t size = (bytes + page - 1) / page * page;
  // Huge pages must be aligned, so more is mapped, and the ends are given back.
  const std::size_t slack = size >= kHugePageBytes ? kHugePageBytes : 0;
  void* const mapping =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* data = static_cast<std::byte*>(mapping);
  if (slack > 0) {
    const std::size_t before =
        (slack - (reinterpret_cast<std::uintptr_t>(mapping) % slack)) % slack;
    data += before;
    if (before > 0) munmap(mapping, before);
    munmap(data + size, slack - before);
    prefer_huge_pages(data, size);
  }
  return data;
}

void unmap_pages(std::byte* data, std::size_t bytes) {
  munmap(data, bytes);
}

void trim_heap() {
  malloc_trim(0);
}

void prefer_huge_pages(std::byte* data, std::size_t bytes) {
  madvise(data, bytes, MADV_HUGEPAGE);
}

}  // namespace sporkle::os
