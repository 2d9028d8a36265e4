#pragma once

#include "backends/vulkan/api.hpp"
#include "device/device.hpp"

namespace sporkle::vulkan {

class Buffer final : public hal::Buffer {
 public:
  /// `ticket` is held for as long as the allocation exists.
  Buffer(const Api& api, const VkPhysicalDeviceMemoryProperties& properties, std::size_t bytes,
         hal::Memory memory, std::shared_ptr<const void> ticket);

  static VkBuffer handle_of(const hal::Buffer* buffer) {
    return static_cast<const Buffer*>(buffer)->buffer_.get();
  }

 private:
  std::shared_ptr<const void> ticket_;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
};

}  // namespace sporkle::vulkan
