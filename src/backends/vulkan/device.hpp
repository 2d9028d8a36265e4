#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/queues.hpp"
#include "device/device.hpp"

namespace sporkle::vulkan {

/// A physical device, and what discovery decided to use of it.
struct Physical {
  std::shared_ptr<const Instance> instance;
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceMemoryProperties memory{};
  std::uint32_t version = 0;
  std::uint32_t max_allocations = 0;
  std::vector<VkExtensionProperties> offered_extensions;
  std::vector<const char*> extensions;  ///< To enable.
  QueuePlaces queues;
  bool host_resets_queries = false;
  double timestamp_seconds = 0;
  bool float16_storage = false;
  bool float64 = false;
  bool int64 = false;
  bool buffer_addresses = false;
  bool preserve_nan = false;
  bool rounds_to_float16 = false;  ///< To nearest even, keeping subnormals and NaN, when asked.
  std::optional<hal::MatrixUnits> matrix_units;
  hal::Arithmetic arithmetic;
  std::uint32_t descriptors = hal::baseline::kBuffers;  ///< Storage buffers, for one kernel.
  std::size_t max_descriptor_bytes = 0;
  bool has_statistics = false;  ///< Of its pipelines.
  bool is_software = false;
  bool fuses_fma = false;       ///< Known to; kernels otherwise find out as they run.
  bool has_own_memory = false;  ///< As a discrete card does.
  bool device_memory = true;    ///< Whether tensors go there.
  bool unified_memory = false;
  std::shared_ptr<hal::DiskCache> cache;
  std::string pipeline_key;  ///< The same wherever a cached pipeline is valid.

  [[nodiscard]] bool has_extension(std::string_view name) const {
    return lists(offered_extensions, name);
  }

  template <class Structure>
  [[nodiscard]] Structure properties(VkStructureType type) const {
    auto head = blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
    auto structure = blank<Structure>(type);
    chain(head, structure);
    instance->vkGetPhysicalDeviceProperties2(handle, &head);
    return structure;
  }

  template <class Structure>
  [[nodiscard]] Structure features(VkStructureType type) const {
    auto head = blank<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
    auto structure = blank<Structure>(type);
    chain(head, structure);
    instance->vkGetPhysicalDeviceFeatures2(handle, &head);
    return structure;
  }
};

std::unique_ptr<hal::Device> open_device(const Physical& physical);

}  // namespace sporkle::vulkan
