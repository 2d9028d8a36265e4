#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backends/vulkan/api.hpp"
#include "device/device.hpp"

namespace sporkle::vulkan {

/// A physical device, and what discovery decided to use of it.
struct Physical {
  std::shared_ptr<const Instance> instance;
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceMemoryProperties memory{};
  std::uint32_t version = 0;
  std::uint32_t max_allocations = 0;
  std::vector<const char*> extensions;
  std::uint32_t queue_family = 0;
  std::uint32_t timestamp_bits = 0;
  double timestamp_seconds = 0;
  bool float16_storage = false;
  bool preserve_nan = false;
  std::shared_ptr<hal::DiskCache> cache;
  std::string pipeline_key;  ///< The same wherever a cached pipeline is valid.
};

std::unique_ptr<hal::Device> open_device(const Physical& physical);

}  // namespace sporkle::vulkan
