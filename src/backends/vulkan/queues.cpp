#include "backends/vulkan/queues.hpp"

#include <algorithm>
#include <limits>

namespace sporkle::vulkan {
namespace {

bool offers(const VkQueueFamilyProperties& family, VkQueueFlags flags) {
  return (family.queueFlags & flags) != 0;
}

Owned<VkSemaphore> create_timeline(const Api& api) {
  auto type = blank<VkSemaphoreTypeCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
  type.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE;
  auto info = blank<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO);
  chain(info, type);
  return api.create(api.vkCreateSemaphore, api.vkDestroySemaphore, info, "vkCreateSemaphore");
}

}  // namespace

// A family without graphics answers a few microseconds sooner, and does not hold up the desktop.
std::optional<QueuePlace> find_compute_queue(std::span<const VkQueueFamilyProperties> families) {
  const auto merit = [](const VkQueueFamilyProperties& family) {
    return std::array{offers(family, VK_QUEUE_COMPUTE_BIT), family.timestampValidBits > 0,
                      !offers(family, VK_QUEUE_GRAPHICS_BIT)};
  };
  const auto best = std::ranges::max_element(families, {}, merit);
  if (best == families.end() || !offers(*best, VK_QUEUE_COMPUTE_BIT)) return std::nullopt;
  return QueuePlace{static_cast<std::uint32_t>(best - families.begin()), 0,
                    best->timestampValidBits};
}

QueuePlaces add_copy_queues(QueuePlace compute, std::span<const VkQueueFamilyProperties> families,
                            bool host_resets_queries) {
  std::vector<QueuePlace> spare;
  for (std::uint32_t family = 0; host_resets_queries && family < families.size(); ++family) {
    const VkQueueFamilyProperties& each = families[family];
    constexpr VkQueueFlags kIncidental = VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT;
    const bool only_copies = (each.queueFlags & ~kIncidental) == VK_QUEUE_TRANSFER_BIT;
    if (!only_copies || each.timestampValidBits == 0) continue;
    for (std::uint32_t index = 0; index < each.queueCount; ++index) {
      spare.push_back({family, index, each.timestampValidBits, false});
    }
  }
  for (QueuePlace sibling = compute; ++sibling.index < families[compute.family].queueCount;) {
    spare.push_back(sibling);
  }
  // With one to spare, downloads get it: on a shared queue, one that waits for its kernel would
  // hold up the next upload.
  spare.insert(spare.end(), 2, compute);
  return {compute, spare[1], spare[0]};
}

std::vector<VkDeviceQueueCreateInfo> describe_queues(const QueuePlaces& places) {
  static constexpr std::array<float, hal::kQueues> kPriorities{1, 1, 1};
  std::vector<VkDeviceQueueCreateInfo> infos;
  for (const QueuePlace& place : places) {
    auto info = std::ranges::find(infos, place.family, &VkDeviceQueueCreateInfo::queueFamilyIndex);
    if (info == infos.end()) {
      info = infos.insert(
          info, blank<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO));
    }
    info->queueFamilyIndex = place.family;
    info->queueCount = std::max(info->queueCount, place.index + 1);
    info->pQueuePriorities = kPriorities.data();
  }
  return infos;
}

Queues::Queues(const Api& api, const QueuePlaces& places) : api_(api) {
  for (std::size_t queue = 0; queue < hal::kQueues; ++queue) {
    api.vkGetDeviceQueue(api.device, places[queue].family, places[queue].index,
                         &lines_[queue].handle);
    lines_[queue].timeline = create_timeline(api);
  }
}

hal::Fence Queues::submit(hal::Queue queue, VkCommandBuffer commands, hal::Dependency after) {
  const std::scoped_lock lock(submitting_);
  Line& line = lines_.at(static_cast<std::size_t>(queue));
  const hal::Fence fence = line.submitted + 1;
  const std::uint32_t waits = after.fence > 0 ? 1 : 0;
  auto values =
      blank<VkTimelineSemaphoreSubmitInfo>(VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
  values.waitSemaphoreValueCount = waits;
  values.pWaitSemaphoreValues = &after.fence;
  values.signalSemaphoreValueCount = 1;
  values.pSignalSemaphoreValues = &fence;

  constexpr VkPipelineStageFlags kEverything = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  VkSemaphore awaited = timeline_of(after.queue);
  VkSemaphore signalled = line.timeline.get();
  auto info = blank<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  info.waitSemaphoreCount = waits;
  info.pWaitSemaphores = &awaited;
  info.pWaitDstStageMask = &kEverything;
  info.commandBufferCount = 1;
  info.pCommandBuffers = &commands;
  info.signalSemaphoreCount = 1;
  info.pSignalSemaphores = &signalled;
  chain(info, values);
  check(api_.vkQueueSubmit(line.handle, 1, &info, VK_NULL_HANDLE), "vkQueueSubmit");
  return line.submitted = fence;
}

hal::Fence Queues::completed(hal::Queue queue) const {
  hal::Fence fence = 0;
  check(api_.vkGetSemaphoreCounterValue(api_.device, timeline_of(queue), &fence),
        "vkGetSemaphoreCounterValue");
  // Some drivers report a lost device only by releasing every waiter.
  if (fence == std::numeric_limits<hal::Fence>::max()) check(VK_ERROR_DEVICE_LOST, "a submission");
  return fence;
}

void Queues::wait(hal::Queue queue, hal::Fence fence, std::chrono::nanoseconds timeout) const {
  VkSemaphore timeline = timeline_of(queue);
  auto info = blank<VkSemaphoreWaitInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO);
  info.semaphoreCount = 1;
  info.pSemaphores = &timeline;
  info.pValues = &fence;
  check(api_.vkWaitSemaphores(api_.device, &info, static_cast<std::uint64_t>(timeout.count())),
        "vkWaitSemaphores");
}

void Queues::abandon() noexcept {
  const std::scoped_lock lock(abandoning_);
  for (Line& line : lines_) line.abandoned = line.submitted.load();
}

bool Queues::has_ended_abandoned_work() const noexcept {
  return std::ranges::all_of(lines_, [&](const Line& line) {
    hal::Fence fence = 0;
    const VkResult result =
        api_.vkGetSemaphoreCounterValue(api_.device, line.timeline.get(), &fence);
    return result == VK_ERROR_DEVICE_LOST || (result == VK_SUCCESS && fence >= line.abandoned);
  });
}

}  // namespace sporkle::vulkan
