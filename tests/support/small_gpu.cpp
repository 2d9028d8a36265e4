#include "support/small_gpu.hpp"

#if SPORKLE_VULKAN

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/backend.hpp"

namespace sporkle::testing {
namespace {

constexpr std::uint32_t kLeastThreads = 128;
constexpr std::uint32_t kLeastDescriptors = 4;
constexpr std::uint32_t kCachedType = 1;

// The host's cache of one allocation.
struct HostCache {
  std::vector<std::byte> seen;
  std::vector<std::byte> clean;  // What `seen` would be, had the host written nothing.
  std::byte* memory = nullptr;
};

struct Stage {
  SmallGpu gpu;
  SmallGpu::Counts counts;
  bool follows_barrier = false;
  std::mutex mutex;
  std::map<VkDeviceMemory, HostCache> caches;
  std::map<VkCommandBuffer, int> copies;
  std::uint32_t coherent_type = 0;  // The driver's own, which stands behind both acted types.

  PFN_vkGetDeviceProcAddr find = nullptr;
  PFN_vkGetPhysicalDeviceProperties get_properties = nullptr;
  PFN_vkGetPhysicalDeviceMemoryProperties get_memory = nullptr;
  VkDevice device = VK_NULL_HANDLE;
} stage;

#define SPORKLE_REAL(name) reinterpret_cast<PFN_##name>(stage.find(stage.device, #name))

void act_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties* properties) {
  stage.get_properties(physical, properties);
  VkPhysicalDeviceLimits& limits = properties->limits;
  if (stage.gpu.has_least_limits) {
    limits.maxComputeWorkGroupInvocations = limits.maxComputeWorkGroupSize[0] = kLeastThreads;
    limits.maxPerStageDescriptorStorageBuffers = kLeastDescriptors;
  }
  if (stage.gpu.descriptor_bytes > 0) limits.maxStorageBufferRange = stage.gpu.descriptor_bytes;
  if (stage.gpu.is_incoherent && properties->deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU)
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
}

void act_memory(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties* memory) {
  stage.get_memory(physical, memory);
  if (!stage.gpu.is_incoherent) return;
  stage.coherent_type = 0;
  while ((memory->memoryTypes[stage.coherent_type].propertyFlags &
          VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) == 0)
    ++stage.coherent_type;
  constexpr VkMemoryPropertyFlags kUnified =
      VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
  const std::uint32_t heap = memory->memoryTypes[stage.coherent_type].heapIndex;
  memory->memoryTypeCount = 2;
  memory->memoryTypes[0] = {kUnified | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, heap};
  memory->memoryTypes[kCachedType] = {kUnified | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, heap};
}

void act_requirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements* requirements) {
  SPORKLE_REAL(vkGetBufferMemoryRequirements)(device, buffer, requirements);
  if (stage.gpu.is_incoherent) requirements->memoryTypeBits = 0b11;
}

VkResult act_allocate(VkDevice device, const VkMemoryAllocateInfo* given,
                      const VkAllocationCallbacks* callbacks, VkDeviceMemory* memory) {
  VkMemoryAllocateInfo info = *given;
  if (stage.gpu.is_incoherent) info.memoryTypeIndex = stage.coherent_type;
  const VkResult result = SPORKLE_REAL(vkAllocateMemory)(device, &info, callbacks, memory);
  const std::scoped_lock lock(stage.mutex);
  stage.caches.erase(*memory);
  if (stage.gpu.is_incoherent && given->memoryTypeIndex == kCachedType) {
    const std::vector stale(info.allocationSize, std::byte{0xff});
    stage.caches[*memory] = {.seen = stale, .clean = stale};
  }
  return result;
}

VkResult act_map(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                 VkMemoryMapFlags flags, void** address) {
  const VkResult result = SPORKLE_REAL(vkMapMemory)(device, memory, offset, size, flags, address);
  const std::scoped_lock lock(stage.mutex);
  if (const auto cache = stage.caches.find(memory); cache != stage.caches.end())
    cache->second.memory =
        static_cast<std::byte*>(std::exchange(*address, cache->second.seen.data()));
  return result;
}

VkResult act_synchronise(const VkMappedMemoryRange& range, bool flushes) {
  const std::scoped_lock lock(stage.mutex);
  auto& [seen, clean, memory] = stage.caches.at(range.memory);
  const std::size_t bytes = range.size == VK_WHOLE_SIZE ? seen.size() : range.size;
  EXPECT_TRUE(range.offset == 0 && (range.size == VK_WHOLE_SIZE || bytes % 256 == 0));
  if (flushes) {
    std::memcpy(memory, seen.data(), bytes);
  } else {
    EXPECT_TRUE(seen == clean) << "the host wrote, and did not flush";
    std::memcpy(seen.data(), memory, bytes);
  }
  std::memcpy(clean.data(), seen.data(), bytes);
  ++(flushes ? stage.counts.flushes : stage.counts.invalidations);
  return VK_SUCCESS;
}

VkResult act_flush(VkDevice /*device*/, std::uint32_t /*count*/, const VkMappedMemoryRange* range) {
  return act_synchronise(*range, true);
}

VkResult act_invalidate(VkDevice /*device*/, std::uint32_t /*count*/,
                        const VkMappedMemoryRange* range) {
  return act_synchronise(*range, false);
}

VkResult act_layout(VkDevice device, const VkDescriptorSetLayoutCreateInfo* info,
                    const VkAllocationCallbacks* callbacks, VkDescriptorSetLayout* layout) {
  EXPECT_TRUE(!stage.gpu.has_least_limits || info->bindingCount <= kLeastDescriptors);
  return SPORKLE_REAL(vkCreateDescriptorSetLayout)(device, info, callbacks, layout);
}

void expect_within_least_limits(std::span<const std::uint32_t> spirv) {
  constexpr std::uint32_t kExecutionMode = 16;
  constexpr std::uint32_t kLocalSize = 17;
  constexpr std::uint32_t kDecorate = 71;
  constexpr std::uint32_t kBinding = 33;
  std::uint32_t threads = 0;
  for (auto rest = spirv.subspan(5); !rest.empty(); rest = rest.subspan(rest[0] >> 16U)) {
    const std::uint32_t opcode = rest[0] & 0xffffU;
    if (opcode == kExecutionMode && rest[2] == kLocalSize) threads = rest[3] * rest[4] * rest[5];
    EXPECT_FALSE(opcode == kDecorate && rest[2] == kBinding && rest[3] >= kLeastDescriptors);
  }
  EXPECT_TRUE(threads >= 1 && threads <= kLeastThreads) << threads << " threads";
}

VkResult act_shader(VkDevice device, const VkShaderModuleCreateInfo* info,
                    const VkAllocationCallbacks* callbacks, VkShaderModule* shader) {
  if (stage.gpu.has_least_limits) expect_within_least_limits({info->pCode, info->codeSize / 4});
  return SPORKLE_REAL(vkCreateShaderModule)(device, info, callbacks, shader);
}

void act_descriptors(VkDevice device, std::uint32_t count, const VkWriteDescriptorSet* writes,
                     std::uint32_t copy_count, const VkCopyDescriptorSet* copies) {
  for (const VkWriteDescriptorSet& write : std::span(writes, count)) {
    EXPECT_TRUE(stage.gpu.descriptor_bytes == 0 ||
                write.pBufferInfo->range <= stage.gpu.descriptor_bytes);
  }
  SPORKLE_REAL(vkUpdateDescriptorSets)(device, count, writes, copy_count, copies);
}

VkResult act_begin(VkCommandBuffer commands, const VkCommandBufferBeginInfo* info) {
  const std::scoped_lock lock(stage.mutex);
  stage.copies[commands] = 0;
  return SPORKLE_REAL(vkBeginCommandBuffer)(commands, info);
}

template <class... Arguments>
void act_copy(VkCommandBuffer commands, Arguments... arguments) {
  const std::scoped_lock lock(stage.mutex);
  ++stage.copies[commands];
  SPORKLE_REAL(vkCmdCopyBuffer)(commands, arguments...);
}

template <class... Arguments>
void act_dispatch(Arguments... arguments) {
  const std::scoped_lock lock(stage.mutex);
  ++stage.counts.launches;
  if (std::exchange(stage.follows_barrier, false)) ++stage.counts.barriers;
  SPORKLE_REAL(vkCmdDispatch)(arguments...);
}

template <class... Arguments>
void act_barrier(Arguments... arguments) {
  const std::scoped_lock lock(stage.mutex);
  stage.follows_barrier = true;
  SPORKLE_REAL(vkCmdPipelineBarrier)(arguments...);
}

VkResult act_submit(VkQueue queue, std::uint32_t count, const VkSubmitInfo* info, VkFence fence) {
  const std::scoped_lock lock(stage.mutex);
  stage.counts.copies += stage.copies[*info->pCommandBuffers];
  return SPORKLE_REAL(vkQueueSubmit)(queue, count, info, fence);
}

PFN_vkVoidFunction find_actor(VkDevice device, const char* name) {
#define SPORKLE_ACT(function, actor)                                                    \
  {                                                                                     \
    #function, reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_##function>(actor)) \
  }
  static const std::map<std::string_view, PFN_vkVoidFunction> actors{
      SPORKLE_ACT(vkGetBufferMemoryRequirements, act_requirements),
      SPORKLE_ACT(vkAllocateMemory, act_allocate),
      SPORKLE_ACT(vkMapMemory, act_map),
      SPORKLE_ACT(vkFlushMappedMemoryRanges, act_flush),
      SPORKLE_ACT(vkInvalidateMappedMemoryRanges, act_invalidate),
      SPORKLE_ACT(vkCreateDescriptorSetLayout, act_layout),
      SPORKLE_ACT(vkCreateShaderModule, act_shader),
      SPORKLE_ACT(vkUpdateDescriptorSets, act_descriptors),
      SPORKLE_ACT(vkBeginCommandBuffer, act_begin),
      SPORKLE_ACT(vkCmdCopyBuffer, act_copy),
      SPORKLE_ACT(vkCmdDispatch, act_dispatch),
      SPORKLE_ACT(vkCmdPipelineBarrier, act_barrier),
      SPORKLE_ACT(vkQueueSubmit, act_submit)};
  stage.device = device;
  const auto actor = actors.find(name);
  return actor != actors.end() ? actor->second : stage.find(device, name);
}

}  // namespace

SmallGpu::Counts& SmallGpu::counts() {
  return stage.counts;
}

hal::Adapter SmallGpu::adapter(const hal::Options& options) const {
  // Some drivers cannot be loaded many times.
  static const auto* const instance = [] {
    const auto made = std::make_shared<vulkan::Instance>();
    stage.find = std::exchange(made->vkGetDeviceProcAddr, find_actor);
    stage.get_properties = std::exchange(made->vkGetPhysicalDeviceProperties, act_properties);
    stage.get_memory = std::exchange(made->vkGetPhysicalDeviceMemoryProperties, act_memory);
    return new std::shared_ptr<const vulkan::Instance>(made);
  }();
  stage.gpu = *this;
  stage.counts = {};
  stage.caches.clear();
  return vulkan::adapters_of(*instance, options).front();
}

}  // namespace sporkle::testing

#endif
