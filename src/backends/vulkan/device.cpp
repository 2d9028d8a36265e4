#include "backends/vulkan/device.hpp"

#include <utility>

#include "backends/vulkan/arithmetic.hpp"
#include "backends/vulkan/buffer_merging.hpp"
#include "backends/vulkan/matrix_units.hpp"
#include "backends/vulkan/memory.hpp"
#include "backends/vulkan/program.hpp"
#include "backends/vulkan/recording.hpp"

namespace sporkle::vulkan {
namespace {

Api create_logical_device(const Physical& physical) {
  auto timeline = blank<VkPhysicalDeviceTimelineSemaphoreFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES);
  timeline.timelineSemaphore = VK_TRUE;
  auto storage = blank<VkPhysicalDevice16BitStorageFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
  storage.storageBuffer16BitAccess = physical.float16_storage ? VK_TRUE : VK_FALSE;
  auto queries = blank<VkPhysicalDeviceHostQueryResetFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES);
  queries.hostQueryReset = VK_TRUE;
  auto addresses = blank<VkPhysicalDeviceBufferDeviceAddressFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES);
  addresses.bufferDeviceAddress = VK_TRUE;
  VkPhysicalDeviceFeatures basic{};
  basic.shaderFloat64 = physical.float64 ? VK_TRUE : VK_FALSE;
  basic.shaderInt64 = physical.int64 ? VK_TRUE : VK_FALSE;

  auto info = blank<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.pEnabledFeatures = &basic;
  const std::vector<VkDeviceQueueCreateInfo> queues = describe_queues(physical.queues);
  info.queueCreateInfoCount = static_cast<std::uint32_t>(queues.size());
  info.pQueueCreateInfos = queues.data();
  if (physical.host_resets_queries) chain(info, queries);
  if (physical.buffer_addresses) chain(info, addresses);
  chain(info, timeline);
  chain(info, storage);
  std::vector<const char*> extensions = physical.extensions;
  auto statistics = blank<VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR);
  statistics.pipelineExecutableInfo = VK_TRUE;
  if (physical.has_statistics) {
    extensions.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
    chain(info, statistics);
  }
  // A driver that has this demands it. What it leaves out of Vulkan is all for graphics.
  constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";
  if (physical.has_extension(kPortabilitySubset)) extensions.push_back(kPortabilitySubset);
  const std::shared_ptr<void> matrix_features =
      physical.matrix_units ? enable_matrix_units(*physical.matrix_units, extensions, info)
                            : nullptr;
  const std::shared_ptr<void> arithmetic_features =
      enable_arithmetic(physical.arithmetic, extensions, info);
  info.enabledExtensionCount = static_cast<std::uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  return {physical.instance, physical.handle, physical.version, info};
}

class Device final : public hal::Device {
 public:
  explicit Device(Physical physical)
      : physical_(std::move(physical)),
        api_(create_logical_device(physical_)),
        layout_(api_, physical_.descriptors) {}

  ~Device() override {
    if (!api_.disposal.catch_up()) api_.disposal.postpone([] { return false; });
  }

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory memory) override {
    api_.disposal.catch_up();
    return allocator_.allocate(bytes, memory);
  }

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    const auto& glsl = std::get<hal::GlslSource>(source);
    if (glsl.is_whole || !merges_buffers(physical_))
      return std::make_unique<Program>(api_, physical_, layout_, glsl);
    const MergedSource merged = merge_buffers(physical_, glsl);
    return std::make_unique<MergedProgram>(compile(merged.source), merged);
  }

  std::unique_ptr<hal::Recording> record(hal::Queue queue, std::span<const hal::Command> commands,
                                         hal::Timing timing) override {
    BufferMerger::Commands expanded;
    if (merges_buffers(physical_)) {
      expanded = merger_.expand(commands);
      commands = expanded.list;
    }
    auto recording = std::make_unique<Recording>(api_, physical_, layout_, command_buffers_, queue,
                                                 commands, timing);
    recording->keep(std::move(expanded.room));
    return recording;
  }

  hal::Fence submit(hal::Recording& recording, hal::Dependency after) override {
    return static_cast<Recording&>(recording).submit(queues_, after);
  }

  hal::Fence completed(hal::Queue queue) override { return queues_.completed(queue); }

  void wait(hal::Queue queue, hal::Fence fence, std::chrono::nanoseconds timeout) override {
    queues_.wait(queue, fence, timeout);
  }

  void abandon() noexcept override {
    queues_.abandon();
    api_.disposal.postpone([this] { return queues_.has_ended_abandoned_work(); });
  }

  hal::Residency* residency() override { return &allocator_; }

 private:
  Physical physical_;
  Api api_;
  KernelLayout layout_;
  CommandBuffers command_buffers_{api_};
  Queues queues_{api_, physical_.queues};
  Allocator allocator_{api_, physical_};
  BufferMerger merger_{physical_, allocator_};
};

}  // namespace

std::unique_ptr<hal::Device> open_device(const Physical& physical) {
  return std::make_unique<Device>(physical);
}

}  // namespace sporkle::vulkan
