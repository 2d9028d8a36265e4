#include "backends/vulkan/device.hpp"

#include <mutex>
#include <utility>

#include "backends/vulkan/matrix_units.hpp"
#include "backends/vulkan/memory.hpp"
#include "backends/vulkan/program.hpp"
#include "backends/vulkan/recording.hpp"

namespace sporkle::vulkan {
namespace {

Api create_logical_device(const Physical& physical) {
  const float priority = 1;
  auto queue = blank<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = physical.queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;

  auto timeline = blank<VkPhysicalDeviceTimelineSemaphoreFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES);
  timeline.timelineSemaphore = VK_TRUE;
  auto storage = blank<VkPhysicalDevice16BitStorageFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
  storage.storageBuffer16BitAccess = physical.float16_storage ? VK_TRUE : VK_FALSE;

  auto info = blank<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  chain(info, timeline);
  chain(info, storage);
  std::vector<const char*> extensions = physical.extensions;
  const std::shared_ptr<void> matrix_features =
      physical.matrix_units ? enable_matrix_units(*physical.matrix_units, extensions, info)
                            : nullptr;
  info.enabledExtensionCount = static_cast<std::uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  return {physical.instance, physical.handle, physical.version, info};
}

Owned<VkSemaphore> create_timeline(const Api& api) {
  auto type = blank<VkSemaphoreTypeCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
  type.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE;
  auto info = blank<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO);
  chain(info, type);
  return api.create(api.vkCreateSemaphore, api.vkDestroySemaphore, info, "vkCreateSemaphore");
}

class Device final : public hal::Device {
 public:
  explicit Device(Physical physical)
      : physical_(std::move(physical)),
        api_(create_logical_device(physical_)),
        layout_(api_),
        timeline_(create_timeline(api_)) {
    api_.vkGetDeviceQueue(api_.device, physical_.queue_family, 0, &queue_);
  }

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory memory) override {
    return allocator_.allocate(bytes, memory);
  }

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    return std::make_unique<Program>(api_, physical_, layout_, std::get<hal::GlslSource>(source));
  }

  std::unique_ptr<hal::Recording> record(std::span<const hal::Command> commands,
                                         hal::Timing timing) override {
    return std::make_unique<Recording>(api_, physical_, layout_, commands, timing);
  }

  hal::Fence submit(hal::Recording& recording) override {
    const std::scoped_lock lock(queue_mutex_);
    const hal::Fence fence = submitted_ + 1;
    auto signal =
        blank<VkTimelineSemaphoreSubmitInfo>(VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    signal.signalSemaphoreValueCount = 1;
    signal.pSignalSemaphoreValues = &fence;

    VkCommandBuffer commands = static_cast<Recording&>(recording).handle();
    VkSemaphore timeline = timeline_.get();
    auto info = blank<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
    info.commandBufferCount = 1;
    info.pCommandBuffers = &commands;
    info.signalSemaphoreCount = 1;
    info.pSignalSemaphores = &timeline;
    chain(info, signal);
    check(api_.vkQueueSubmit(queue_, 1, &info, VK_NULL_HANDLE), "vkQueueSubmit");
    return submitted_ = fence;
  }

  hal::Fence completed() override {
    hal::Fence fence = 0;
    check(api_.vkGetSemaphoreCounterValue(api_.device, timeline_.get(), &fence),
          "vkGetSemaphoreCounterValue");
    return fence;
  }

  void wait(hal::Fence fence, std::chrono::nanoseconds timeout) override {
    VkSemaphore timeline = timeline_.get();
    auto info = blank<VkSemaphoreWaitInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO);
    info.semaphoreCount = 1;
    info.pSemaphores = &timeline;
    info.pValues = &fence;
    check(api_.vkWaitSemaphores(api_.device, &info, static_cast<std::uint64_t>(timeout.count())),
          "vkWaitSemaphores");
  }

  hal::Residency* residency() override { return &allocator_; }

 private:
  Physical physical_;
  Api api_;
  KernelLayout layout_;
  Owned<VkSemaphore> timeline_;
  Allocator allocator_{api_, physical_};

  std::mutex queue_mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;
  hal::Fence submitted_ = 0;
};

}  // namespace

std::unique_ptr<hal::Device> open_device(const Physical& physical) {
  return std::make_unique<Device>(physical);
}

}  // namespace sporkle::vulkan
