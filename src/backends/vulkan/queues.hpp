// Which of a device's queues do the work of each hal::Queue, and submitting to them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "backends/vulkan/api.hpp"
#include "device/device.hpp"

namespace sporkle::vulkan {

struct QueuePlace {
  std::uint32_t family = 0;
  std::uint32_t index = 0;
  std::uint32_t timestamp_bits = 0;
  bool computes = true;

  bool operator==(const QueuePlace&) const = default;
};

/// By hal::Queue. Several may be the same.
using QueuePlaces = std::array<QueuePlace, hal::kQueues>;

/// None if no family computes.
std::optional<QueuePlace> find_compute_queue(std::span<const VkQueueFamilyProperties> families);

/// Adds queues for copies, as far as there are any. A family that only copies is driven by DMA
/// engines, and is the best, but its timestamps need `host_resets_queries`.
QueuePlaces add_copy_queues(QueuePlace compute, std::span<const VkQueueFamilyProperties> families,
                            bool host_resets_queries);

/// One for each family in use.
std::vector<VkDeviceQueueCreateInfo> describe_queues(const QueuePlaces& places);

/// Each hal::Queue has a timeline semaphore of its own, even where it shares a VkQueue.
class Queues : Pinned {
 public:
  Queues(const Api& api, const QueuePlaces& places);

  hal::Fence submit(hal::Queue queue, VkCommandBuffer commands, hal::Dependency after);
  [[nodiscard]] hal::Fence completed(hal::Queue queue) const;
  void wait(hal::Queue queue, hal::Fence fence, std::chrono::nanoseconds timeout) const;

  /// Marks all the work submitted so far. It ends when it finishes, or when the device is lost.
  void abandon() noexcept;
  [[nodiscard]] bool has_ended_abandoned_work() const noexcept;

 private:
  struct Line {
    VkQueue handle = VK_NULL_HANDLE;
    Owned<VkSemaphore> timeline;
    std::atomic<hal::Fence> submitted = 0;
    std::atomic<hal::Fence> abandoned = 0;
  };

  [[nodiscard]] VkSemaphore timeline_of(hal::Queue queue) const {
    return lines_.at(static_cast<std::size_t>(queue)).timeline.get();
  }

  const Api& api_;
  std::mutex submitting_;
  std::mutex abandoning_;  // A submission to a hung device may never return.
  std::array<Line, hal::kQueues> lines_;
};

}  // namespace sporkle::vulkan
