#pragma once

#include <cstdint>
#include <span>

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/command_buffers.hpp"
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

/// A command buffer, with the descriptors and queries that it uses.
class Recording final : public hal::Recording {
 public:
  Recording(const Api& api, const Physical& physical, const KernelLayout& layout,
            CommandBuffers& spares, hal::Queue queue, std::span<const hal::Command> commands,
            hal::Timing timing);
  ~Recording() override;

  /// For memory that its commands use, and that nobody else keeps.
  void keep(std::shared_ptr<const void> memory) { kept_ = std::move(memory); }

  hal::Fence submit(Queues& queues, hal::Dependency after);
  [[nodiscard]] hal::Interval interval() const override;

 private:
  void begin() const;
  void reserve_descriptors(std::uint32_t launches);
  void start_clock();
  void barrier(Scope earlier, Scope later) const;
  void bind_descriptors(const hal::Launch& launch) const;
  void add(const hal::Launch& launch);
  void add(const hal::Copy& copy) const;

  const Api& api_;
  const Physical& physical_;
  const KernelLayout& layout_;
  CommandBuffers& spares_;
  hal::Queue queue_;
  const QueuePlace& place_;
  std::shared_ptr<const void> kept_;
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkQueryPool> timestamps_;
  CommandBuffer commands_;
  const hal::Program* bound_program_ = nullptr;
};

}  // namespace sporkle::vulkan
