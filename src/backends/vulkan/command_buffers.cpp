#include "backends/vulkan/command_buffers.hpp"

#include <algorithm>
#include <utility>

namespace sporkle::vulkan {
namespace {

constexpr std::size_t kMostIdleCommandBuffers = 16;

}  // namespace

CommandBuffers::CommandBuffers(const Api& api) : api_(api) {
  idle_.reserve(kMostIdleCommandBuffers);
}

CommandBuffer CommandBuffers::take(std::uint32_t family, std::size_t commands) {
  const auto misfit = [&](const CommandBuffer& idle) {
    const auto [fewer, more] = std::minmax(idle.most_commands, commands);
    return std::pair(idle.family != family, more - fewer);
  };
  std::unique_lock lock(mutex_);
  if (const auto idle = std::ranges::min_element(idle_, {}, misfit);
      idle != idle_.end() && idle->family == family) {
    CommandBuffer buffer = std::move(*idle);
    buffer.most_commands = std::max(buffer.most_commands, commands);
    idle_.erase(idle);
    lock.unlock();
    check(api_.vkResetCommandPool(api_.device, buffer.pool.get(), 0), "vkResetCommandPool");
    return buffer;
  }
  lock.unlock();

  CommandBuffer buffer{.family = family, .most_commands = commands};
  auto pool = blank<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.queueFamilyIndex = family;
  buffer.pool =
      api_.create(api_.vkCreateCommandPool, api_.vkDestroyCommandPool, pool, "vkCreateCommandPool");
  auto info = blank<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  info.commandPool = buffer.pool.get();
  info.commandBufferCount = 1;
  check(api_.vkAllocateCommandBuffers(api_.device, &info, &buffer.handle),
        "vkAllocateCommandBuffers");
  return buffer;
}

void CommandBuffers::give_back(CommandBuffer buffer) noexcept {
  if (!api_.disposal.catch_up()) return;  // Abandoned work may still be reading it.
  const std::scoped_lock lock(mutex_);
  if (idle_.size() == kMostIdleCommandBuffers) idle_.erase(idle_.begin());
  idle_.push_back(std::move(buffer));
}

}  // namespace sporkle::vulkan
