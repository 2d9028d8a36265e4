// Vulkan's functions, found at run time so that one binary runs on machines with no driver.
#pragma once

#include <vulkan/vulkan_core.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "backends/vulkan/disposal.hpp"
#include "core/pinned.hpp"

// clang-format off
#define SPORKLE_VULKAN_INSTANCE_FUNCTIONS(X) \
  X(vkCreateDevice) X(vkDestroyInstance) X(vkEnumerateDeviceExtensionProperties) \
  X(vkEnumeratePhysicalDevices) X(vkGetDeviceProcAddr) X(vkGetPhysicalDeviceFeatures2) \
  X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceProperties) \
  X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkGetPhysicalDeviceMemoryProperties2)

#define SPORKLE_VULKAN_DEVICE_FUNCTIONS(X) \
  X(vkAllocateCommandBuffers) X(vkAllocateDescriptorSets) X(vkAllocateMemory) \
  X(vkBeginCommandBuffer) X(vkBindBufferMemory) X(vkCmdBindDescriptorSets) X(vkCmdBindPipeline) \
  X(vkCmdCopyBuffer) X(vkCmdDispatch) X(vkCmdPipelineBarrier) X(vkCmdPushConstants) \
  X(vkCmdResetQueryPool) X(vkCmdWriteTimestamp) X(vkCreateBuffer) X(vkCreateCommandPool) \
  X(vkCreateComputePipelines) X(vkCreateDescriptorPool) X(vkCreateDescriptorSetLayout) \
  X(vkCreatePipelineLayout) X(vkCreateQueryPool) X(vkCreateSemaphore) X(vkCreateShaderModule) \
  X(vkDestroyBuffer) X(vkDestroyCommandPool) X(vkDestroyDescriptorPool) \
  X(vkDestroyDescriptorSetLayout) X(vkDestroyDevice) X(vkDestroyPipeline) \
  X(vkDestroyPipelineLayout) X(vkDestroyQueryPool) X(vkDestroySemaphore) X(vkDestroyShaderModule) \
  X(vkEndCommandBuffer) X(vkFreeMemory) X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue) \
  X(vkGetQueryPoolResults) X(vkGetSemaphoreCounterValue) X(vkMapMemory) X(vkQueueSubmit) \
  X(vkUpdateDescriptorSets) X(vkWaitSemaphores) \
  X(vkCreatePipelineCache) X(vkDestroyPipelineCache) X(vkGetPipelineCacheData) \
  X(vkResetCommandPool) X(vkResetQueryPool) X(vkGetBufferDeviceAddress) \
  X(vkFlushMappedMemoryRanges) X(vkInvalidateMappedMemoryRanges)
// clang-format on

#define SPORKLE_VULKAN_DECLARE(name) PFN_##name name = nullptr;

namespace sporkle::vulkan {

/// Throws DeviceError or OutOfMemoryError if `result` is an error.
void check(VkResult result, std::string_view call);

/// A structure that is zero but for its type.
template <class Structure>
Structure blank(VkStructureType type) {
  Structure structure{};
  structure.sType = type;
  return structure;
}

/// Puts `extension` on the pNext chain of `head`.
template <class Head, class Extension>
void chain(Head& head, Extension& extension) {
  extension.pNext = const_cast<void*>(static_cast<const void*>(head.pNext));
  head.pNext = &extension;
}

/// The list from a function that is called once for the count and once for the items.
template <class Item, class Function, class... Args>
std::vector<Item> enumerate(Function function, Args... args) {
  std::uint32_t count = 0;
  function(args..., &count, nullptr);
  std::vector<Item> items(count);
  if (count > 0) function(args..., &count, items.data());
  items.resize(count);
  return items;
}

bool lists(std::span<const VkExtensionProperties> extensions, std::string_view name);

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

struct Instance : Pinned {
  /// Throws DeviceError with the reason if there is no usable loader or driver.
  Instance();
  ~Instance();

  /// For an extension's functions, which may be null.
  template <class Function>
  [[nodiscard]] Function function(const char* name) const {
    return reinterpret_cast<Function>(vkGetInstanceProcAddr(handle, name));
  }

  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr = nullptr;
  VkInstance handle = VK_NULL_HANDLE;
  std::uint32_t version = 0;
  mutable std::atomic<bool> has_stuck_device = false;
  SPORKLE_VULKAN_INSTANCE_FUNCTIONS(SPORKLE_VULKAN_DECLARE)
};

/// A logical device and its functions.
struct Api : Pinned {
  Api(std::shared_ptr<const Instance> owner, VkPhysicalDevice physical, std::uint32_t version,
      const VkDeviceCreateInfo& info);
  /// Leaves the device and its instance to the operating system if they are still at work.
  ~Api();

  /// Calls a vkCreate function, and pairs the result with its vkDestroy function.
  template <class Info, class Handle, class Destroy>
  Owned<Handle> create(VkResult (*function)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                            Handle*),
                       Destroy destroy, const Info& info, std::string_view call) const {
    Handle created = VK_NULL_HANDLE;
    check(function(device, &info, nullptr, &created), call);
    return own(created, destroy);
  }

  template <class Handle, class Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) const {
    return {handle, [this, destroy](Handle owned) {
              disposal.dispose([=, owner = device] { destroy(owner, owned, nullptr); });
            }};
  }

  std::shared_ptr<const Instance> instance;
  std::vector<std::uint32_t> queue_families;
  VkDevice device = VK_NULL_HANDLE;
  mutable Disposal disposal;
  SPORKLE_VULKAN_DEVICE_FUNCTIONS(SPORKLE_VULKAN_DECLARE)
};

}  // namespace sporkle::vulkan
