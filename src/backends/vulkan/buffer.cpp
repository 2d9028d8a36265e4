#include "backends/vulkan/buffer.hpp"

#include <utility>

#include "core/error.hpp"

namespace sporkle::vulkan {
namespace {

// Drivers list the plainest and fastest types first, so the first that fits is the best.
std::uint32_t choose_memory_type(const VkPhysicalDeviceMemoryProperties& properties,
                                 std::uint32_t allowed_types, hal::Memory memory) {
  const VkMemoryPropertyFlags needed =
      memory == hal::Memory::device
          ? VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
          : VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  // The host reads uncached memory many times more slowly.
  const VkMemoryPropertyFlags wanted =
      memory == hal::Memory::download ? needed | VK_MEMORY_PROPERTY_HOST_CACHED_BIT : needed;

  for (const VkMemoryPropertyFlags flags : {wanted, needed}) {
    for (std::uint32_t type = 0; type < properties.memoryTypeCount; ++type) {
      const bool allowed = ((allowed_types >> type) & 1U) != 0;
      if (allowed && (properties.memoryTypes[type].propertyFlags & flags) == flags) return type;
    }
  }
  fail<DeviceError>("the Vulkan driver offers no memory with the properties {:#x}", needed);
}

}  // namespace

Buffer::Buffer(const Api& api, const VkPhysicalDeviceMemoryProperties& properties,
               std::size_t bytes, hal::Memory memory, std::shared_ptr<const void> ticket)
    : hal::Buffer(bytes), ticket_(std::move(ticket)) {
  auto info = blank<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = bytes;
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
               VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  buffer_ = api.create(api.vkCreateBuffer, api.vkDestroyBuffer, info, "vkCreateBuffer");

  VkMemoryRequirements requirements{};
  api.vkGetBufferMemoryRequirements(api.device, buffer_.get(), &requirements);
  auto allocation = blank<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  allocation.allocationSize = requirements.size;
  allocation.memoryTypeIndex = choose_memory_type(properties, requirements.memoryTypeBits, memory);
  memory_ = api.create(api.vkAllocateMemory, api.vkFreeMemory, allocation, "vkAllocateMemory");
  check(api.vkBindBufferMemory(api.device, buffer_.get(), memory_.get(), 0), "vkBindBufferMemory");

  if (memory != hal::Memory::device) {
    void* mapped = nullptr;
    check(api.vkMapMemory(api.device, memory_.get(), 0, VK_WHOLE_SIZE, 0, &mapped), "vkMapMemory");
    set_mapping(mapped);
  }
}

}  // namespace sporkle::vulkan
