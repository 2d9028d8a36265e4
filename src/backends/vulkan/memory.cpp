#include "backends/vulkan/memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "backends/vulkan/buffer.hpp"
#include "core/error.hpp"

namespace sporkle::vulkan {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
constexpr VkMemoryPropertyFlags kCoherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

}  // namespace

// Drivers list the plainest and fastest types first, so the first of equal merit is the best.
std::uint32_t choose_memory_type(const Physical& physical, std::span<const std::uint32_t> allowed,
                                 hal::Memory memory) {
  const bool is_local = memory == hal::Memory::device && physical.device_memory;
  VkMemoryPropertyFlags needed = is_local ? kLocal : kVisible;
  if (memory == hal::Memory::upload) needed |= kCoherent;
  const bool is_read = memory == hal::Memory::download || (is_local && physical.unified_memory);
  const auto heap_bytes = [&](std::uint32_t type) {
    return physical.memory.memoryHeaps[physical.memory.memoryTypes[type].heapIndex].size;
  };
  VkDeviceSize most_local_bytes = 0;
  for (const std::uint32_t type : allowed) {
    if ((physical.memory.memoryTypes[type].propertyFlags & kLocal) != 0)
      most_local_bytes = std::max(most_local_bytes, heap_bytes(type));
  }
  const auto merit = [&](std::uint32_t type) {
    const VkMemoryPropertyFlags flags = physical.memory.memoryTypes[type].propertyFlags;
    const bool is_seen = (flags & kVisible) != 0;
    return std::array{(flags & needed) == needed,
                      // The host may see as little as 256 MiB of a device's memory.
                      is_local && heap_bytes(type) == most_local_bytes, is_read && is_seen,
                      // It reads uncached memory many times more slowly.
                      is_read && (flags & kCached) != 0,
                      physical.has_own_memory && (flags & kLocal) == 0,
                      (is_read || !is_local) && (flags & kCoherent) != 0};
  };
  const auto best = std::ranges::max_element(allowed, {}, merit);
  if (best == allowed.end() || !merit(*best).front())
    fail<DeviceError>("the Vulkan driver offers no memory with the properties {:#x}", needed);
  return *best;
}

Allocator::Allocator(const Api& api, const Physical& physical) : api_(api), physical_(physical) {
  // Buffers of one usage allow the same types, whatever their size.
  VkMemoryRequirements requirements{};
  api.vkGetBufferMemoryRequirements(api.device, create_buffer(api, physical, 1).get(),
                                    &requirements);
  for (std::uint32_t type = 0; type < physical.memory.memoryTypeCount; ++type) {
    const bool is_plain = (flags_of(type) & ~(kLocal | kVisible | kCoherent | kCached)) == 0;
    if (is_plain && ((requirements.memoryTypeBits >> type) & 1U) != 0) types_.push_back(type);
  }
}

VkMemoryPropertyFlags Allocator::flags_of(std::uint32_t type) const {
  return physical_.memory.memoryTypes[type].propertyFlags;
}

std::unique_ptr<hal::Buffer> Allocator::allocate_from(std::uint32_t type, std::size_t bytes,
                                                      bool mapped) {
  std::shared_ptr<const void> ticket = tickets_;
  // Passing these limits is undefined behaviour, and not an error that the driver must report.
  if (std::cmp_greater(ticket.use_count() - 1, physical_.max_allocations)) {
    check(VK_ERROR_TOO_MANY_OBJECTS, "vkAllocateMemory");
  }
  if (bytes > physical_.memory.memoryHeaps[physical_.memory.memoryTypes[type].heapIndex].size) {
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "vkAllocateMemory");
  }
  return std::make_unique<Buffer>(api_, physical_, type, bytes, mapped, std::move(ticket));
}

std::unique_ptr<hal::Buffer> Allocator::allocate(std::size_t bytes, hal::Memory memory) {
  const std::uint32_t type = type_for(memory);
  const bool is_mapped = memory != hal::Memory::device ||
                         (physical_.unified_memory && (flags_of(type) & kVisible) != 0);
  return allocate_from(type, bytes, is_mapped);
}

std::vector<hal::Residency::Way> Allocator::ways() const {
  constexpr std::pair<VkMemoryPropertyFlags, const char*> kNames[] = {{kLocal, "device-local"},
                                                                      {kVisible, "host-visible"},
                                                                      {kCoherent, "coherent"},
                                                                      {kCached, "cached"}};
  std::vector<Way> ways;
  for (const std::uint32_t type : types_) {
    std::string name = fmt::format("type {}", type);
    for (const auto& [flag, word] : kNames) {
      if ((flags_of(type) & flag) != 0) name += fmt::format(", {}", word);
    }
    ways.push_back({name, type == type_for(hal::Memory::device)});
  }
  return ways;
}

hal::Residency::Placed Allocator::allocate_by(std::size_t way, std::size_t bytes) {
  const std::uint32_t type = types_.at(way);
  return {allocate_from(type, bytes, false),
          (flags_of(type) & kLocal) != 0 ? Probe::Location::device : Probe::Location::system};
}

std::optional<std::uint64_t> Allocator::free_bytes() {
  if (!physical_.has_own_memory || !physical_.device_memory ||
      !physical_.has_extension(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) {
    return std::nullopt;
  }
  auto budget = blank<VkPhysicalDeviceMemoryBudgetPropertiesEXT>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
  auto head = blank<VkPhysicalDeviceMemoryProperties2>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2);
  chain(head, budget);
  physical_.instance->vkGetPhysicalDeviceMemoryProperties2(physical_.handle, &head);
  const std::uint32_t heap = physical_.memory.memoryTypes[type_for(hal::Memory::device)].heapIndex;
  return budget.heapBudget[heap] - std::min(budget.heapBudget[heap], budget.heapUsage[heap]);
}

}  // namespace sporkle::vulkan
