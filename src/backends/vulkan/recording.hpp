#pragma once

#include <cstdint>
#include <span>

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/device.hpp"
#include "backends/vulkan/program.hpp"
#include "device/device.hpp"

namespace sporkle::vulkan {

/// A command buffer. It has pools of its own, so that threads record without sharing a lock.
class Recording final : public hal::Recording {
 public:
  Recording(const Api& api, const Physical& physical, const KernelLayout& layout,
            std::span<const hal::Command> commands, hal::Timing timing);

  [[nodiscard]] double elapsed_seconds() const override;
  [[nodiscard]] VkCommandBuffer handle() const { return commands_; }

 private:
  void begin();
  void reserve_descriptors(std::uint32_t launches);
  void start_clock();
  void barrier(VkPipelineStageFlags before_stages, VkAccessFlags before_access) const;
  void add(const hal::Launch& launch) const;
  void add(const hal::Copy& copy) const;

  const Api& api_;
  const Physical& physical_;
  const KernelLayout& layout_;
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkQueryPool> timestamps_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
};

}  // namespace sporkle::vulkan
