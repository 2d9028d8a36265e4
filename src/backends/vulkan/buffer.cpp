#include "backends/vulkan/buffer.hpp"

#include <utility>

namespace sporkle::vulkan {

Owned<VkBuffer> create_buffer(const Api& api, const Physical& physical, std::size_t bytes) {
  auto info = blank<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = bytes;
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
               VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (physical.buffer_addresses) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  if (api.queue_families.size() > 1) {  // So that no queue need hand a buffer over to another.
    info.sharingMode = VK_SHARING_MODE_CONCURRENT;
    info.queueFamilyIndexCount = static_cast<std::uint32_t>(api.queue_families.size());
    info.pQueueFamilyIndices = api.queue_families.data();
  }
  return api.create(api.vkCreateBuffer, api.vkDestroyBuffer, info, "vkCreateBuffer");
}

Buffer::Buffer(const Api& api, const Physical& physical, std::uint32_t memory_type,
               std::size_t bytes, bool mapped, std::shared_ptr<const void> ticket)
    : hal::Buffer(bytes),
      api_(api),
      flags_(physical.memory.memoryTypes[memory_type].propertyFlags),
      ticket_(std::move(ticket)),
      buffer_(create_buffer(api, physical, bytes)) {
  VkMemoryRequirements requirements{};
  api.vkGetBufferMemoryRequirements(api.device, buffer_.get(), &requirements);
  auto allocation = blank<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  allocation.allocationSize = requirements.size;
  allocation.memoryTypeIndex = memory_type;
  auto flags = blank<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
  flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
  if (physical.buffer_addresses) chain(allocation, flags);
  memory_ = api.create(api.vkAllocateMemory, api.vkFreeMemory, allocation, "vkAllocateMemory");
  check(api.vkBindBufferMemory(api.device, buffer_.get(), memory_.get(), 0), "vkBindBufferMemory");

  if (physical.buffer_addresses) {
    auto info = blank<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
    info.buffer = buffer_.get();
    address_ = api.vkGetBufferDeviceAddress(api.device, &info);
  }
  if (mapped) {
    void* address = nullptr;
    check(api.vkMapMemory(api.device, memory_.get(), 0, VK_WHOLE_SIZE, 0, &address), "vkMapMemory");
    set_mapping(address);
  }
}

// No device's nonCoherentAtomSize is more than the grain.
void Buffer::synchronise(PFN_vkFlushMappedMemoryRanges function, std::size_t bytes) const {
  if ((flags_ & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0 || bytes == 0) return;
  auto range = blank<VkMappedMemoryRange>(VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE);
  range.memory = memory_.get();
  range.size = round_up(bytes, hal::kBufferGrain);
  if (range.size >= size()) range.size = VK_WHOLE_SIZE;
  check(function(api_.device, 1, &range), "synchronising mapped memory");
}

}  // namespace sporkle::vulkan
