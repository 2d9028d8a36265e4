#include "core/host_memory.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/error.hpp"
#include "core/math.hpp"
#include "core/text.hpp"
#include "os/memory.hpp"

namespace sporkle {
namespace {

void require_within_machine(std::size_t bytes) {
  if (bytes >= os::kHugePageBytes && bytes > physical_memory_bytes()) {
    fail<OutOfMemoryError>("cannot allocate {}: this machine has {} of memory", format_bytes(bytes),
                           format_bytes(physical_memory_bytes()));
  }
}

[[noreturn]] void refuse_host_memory(std::size_t bytes) {
  fail<OutOfMemoryError>("cannot allocate {} of host memory", format_bytes(bytes));
}

}  // namespace

void FreeHostMemory::operator()(std::byte* data) const {
  if (mapped_bytes > 0) {
    os::unmap_pages(data, mapped_bytes);
  } else {
    std::free(data);
  }
}

std::size_t physical_memory_bytes() {
  static const std::size_t kBytes = os::usable_memory_bytes();
  return kBytes;
}

HostMemory allocate_host(std::size_t bytes) {
  require_within_machine(bytes);
  const bool large = bytes >= os::kHugePageBytes;
  const std::size_t alignment = large ? os::kHugePageBytes : kHostAlignment;
  const std::size_t size = round_up(std::max<std::size_t>(bytes, 1), alignment);
  HostMemory memory(static_cast<std::byte*>(std::aligned_alloc(alignment, size)));
  if (!memory) refuse_host_memory(bytes);
  // Kernels stride across image planes, which small pages turn into TLB misses.
  if (large) os::prefer_huge_pages(memory.get(), size);
  return memory;
}

HostMemory allocate_pages(std::size_t bytes) {
  constexpr std::size_t kSmallestMapping = 64 * kKiB;
  if (bytes < kSmallestMapping) return allocate_host(bytes);
  require_within_machine(bytes);
  std::byte* const data = os::map_pages(bytes);
  if (data == nullptr) refuse_host_memory(bytes);
  return {data, FreeHostMemory{bytes}};
}

}  // namespace sporkle
