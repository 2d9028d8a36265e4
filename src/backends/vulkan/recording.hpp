#pragma once

#include <cstdint>
#include <span>

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/device.hpp"
#include "backends/vulkan/program.hpp"
#include "device/device.hpp"

namespace sporkle::vulkan {

/// One side of a barrier.
struct Scope {
  VkPipelineStageFlags stages = 0;
  VkAccessFlags reads = 0;
  VkAccessFlags writes = 0;
};

/// A command buffer. It has pools of its own, so that threads record without sharing a lock.
class Recording final : public hal::Recording {
 public:
  Recording(const Api& api, const Physical& physical, const KernelLayout& layout, hal::Queue queue,
            std::span<const hal::Command> commands, hal::Timing timing);

  hal::Fence submit(Queues& queues, hal::Dependency after);
  [[nodiscard]] hal::Interval interval() const override;

 private:
  void begin();
  void reserve_descriptors(std::uint32_t launches);
  void start_clock();
  void barrier(Scope earlier, Scope later) const;
  void bind_descriptors(const hal::Launch& launch) const;
  void add(const hal::Launch& launch);
  void add(const hal::Copy& copy) const;

  const Api& api_;
  const Physical& physical_;
  const KernelLayout& layout_;
  hal::Queue queue_;
  const QueuePlace& place_;
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkQueryPool> timestamps_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  const hal::Program* bound_program_ = nullptr;
};

}  // namespace sporkle::vulkan
