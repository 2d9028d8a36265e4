#pragma once

#include <utility>

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/device.hpp"
#include "device/device.hpp"

namespace sporkle::vulkan {

/// With no memory yet.
Owned<VkBuffer> create_buffer(const Api& api, const Physical& physical, std::size_t bytes);

class Buffer final : public hal::Buffer {
 public:
  /// `ticket` is held for as long as the allocation exists.
  Buffer(const Api& api, const Physical& physical, std::uint32_t memory_type, std::size_t bytes,
         bool mapped, std::shared_ptr<const void> ticket);
  ~Buffer() override {
    api_.disposal.dispose([ticket = std::move(ticket_)] {});
  }

  [[nodiscard]] bool is_cached() const override {
    return (flags_ & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
  }
  void flush(std::size_t bytes) const override {
    synchronise(api_.vkFlushMappedMemoryRanges, bytes);
  }
  void invalidate(std::size_t bytes) const override {
    synchronise(api_.vkInvalidateMappedMemoryRanges, bytes);
  }

  static VkBuffer handle_of(const hal::Buffer* buffer) {
    return static_cast<const Buffer*>(buffer)->buffer_.get();
  }
  /// Zero for null, and if the device uses no addresses.
  static VkDeviceAddress address_of(const hal::Buffer* buffer) {
    return buffer != nullptr ? static_cast<const Buffer*>(buffer)->address_ : 0;
  }

 private:
  void synchronise(PFN_vkFlushMappedMemoryRanges function, std::size_t bytes) const;

  const Api& api_;
  VkMemoryPropertyFlags flags_;
  std::shared_ptr<const void> ticket_;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  VkDeviceAddress address_ = 0;
};

}  // namespace sporkle::vulkan
