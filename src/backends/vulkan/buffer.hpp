#pragma once

#include "backends/vulkan/api.hpp"
#include "device/device.hpp"

namespace sporkle::vulkan {

class Buffer final : public hal::Buffer {
 public:
  Buffer(const Api& api, const VkPhysicalDeviceMemoryProperties& properties, std::size_t bytes,
         hal::Memory memory);

  static VkBuffer handle_of(const hal::Buffer* buffer) {
    return static_cast<const Buffer*>(buffer)->buffer_.get();
  }

 private:
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
};

}  // namespace sporkle::vulkan
