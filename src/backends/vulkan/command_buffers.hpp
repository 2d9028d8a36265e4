// A driver takes longer to create a command pool, and to give it memory, than to record a whole
// model into one that has been used. So the pools of dropped recordings are used again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "backends/vulkan/api.hpp"
#include "core/pinned.hpp"

namespace sporkle::vulkan {

/// It has a pool of its own, so that threads record without sharing a lock.
struct CommandBuffer {
  std::uint32_t family = 0;
  Owned<VkCommandPool> pool{};
  VkCommandBuffer handle = VK_NULL_HANDLE;
  std::size_t most_commands = 0;  ///< That it has held, and so has memory for.
};

/// Thread-safe.
class CommandBuffers : Pinned {
 public:
  explicit CommandBuffers(const Api& api);

  /// An empty one, for so many commands on queues of that family.
  CommandBuffer take(std::uint32_t family, std::size_t commands);
  /// Its work must have finished, or have been abandoned.
  void give_back(CommandBuffer buffer) noexcept;

 private:
  const Api& api_;
  std::mutex mutex_;
  std::vector<CommandBuffer> idle_;
};

}  // namespace sporkle::vulkan
