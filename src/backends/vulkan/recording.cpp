#include "backends/vulkan/recording.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "backends/vulkan/buffer.hpp"
#include "core/error.hpp"
#include "device/barriers.hpp"

namespace sporkle::vulkan {
namespace {

constexpr Scope kKernels{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT,
                         VK_ACCESS_SHADER_WRITE_BIT};
constexpr Scope kCopies{VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT,
                        VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Scope kBoth{kKernels.stages | kCopies.stages, kKernels.reads | kCopies.reads,
                      kKernels.writes | kCopies.writes};
constexpr Scope kHost{VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT};

bool is_mapped(const hal::Buffer* buffer) {
  return buffer != nullptr && buffer->mapping() != nullptr;
}

bool is_copy(const hal::Command& command) {
  return std::holds_alternative<hal::Copy>(command);
}

bool needs_descriptors(const Physical& physical, const hal::Launch& launch) {
  return !physical.buffer_addresses || launch.program->is_whole;
}

bool may_write_for_host(const hal::Command& command) {
  const auto* const copy = std::get_if<hal::Copy>(&command);
  return copy != nullptr ? is_mapped(copy->destination)
                         : std::ranges::any_of(std::get<hal::Launch>(command).buffers, is_mapped);
}

}  // namespace

Recording::Recording(const Api& api, const Physical& physical, const KernelLayout& layout,
                     CommandBuffers& spares, hal::Queue queue,
                     std::span<const hal::Command> commands, hal::Timing timing)
    : api_(api),
      physical_(physical),
      layout_(layout),
      spares_(spares),
      queue_(queue),
      place_(physical.queues.at(static_cast<std::size_t>(queue))),
      commands_(spares.take(place_.family, commands.size())) {
  const auto bound = std::ranges::count_if(commands, [&](const hal::Command& command) {
    const auto* const launch = std::get_if<hal::Launch>(&command);
    return launch != nullptr && needs_descriptors(physical, *launch);
  });
  if (bound > 0) reserve_descriptors(static_cast<std::uint32_t>(bound));

  begin();
  if (timing == hal::Timing::on) start_clock();
  const Scope everything = place_.computes ? kBoth : kCopies;
  const Scope own = std::ranges::any_of(commands, is_copy) ? everything : kKernels;
  // The first barrier also orders this after other submissions.
  Scope scope = everything;
  for (const auto [index, follows_barrier] : hal::place_barriers(commands)) {
    if (follows_barrier) barrier(scope, scope);
    scope = own;
    std::visit([this](const auto& each) { add(each); }, commands[index]);
  }
  if (std::ranges::any_of(commands, may_write_for_host)) barrier(everything, kHost);
  if (timestamps_) {
    api_.vkCmdWriteTimestamp(commands_.handle, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                             timestamps_.get(), 1);
  }
  check(api_.vkEndCommandBuffer(commands_.handle), "vkEndCommandBuffer");
}

Recording::~Recording() {
  spares_.give_back(std::move(commands_));
}

hal::Fence Recording::submit(Queues& queues, hal::Dependency after) {
  if (timestamps_ && !place_.computes) api_.vkResetQueryPool(api_.device, timestamps_.get(), 0, 2);
  return queues.submit(queue_, commands_.handle, after);
}

void Recording::begin() const {
  auto usage = blank<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  usage.flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;
  check(api_.vkBeginCommandBuffer(commands_.handle, &usage), "vkBeginCommandBuffer");
}

void Recording::reserve_descriptors(std::uint32_t launches) {
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  launches * physical_.descriptors};
  auto info = blank<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
  info.maxSets = launches;
  info.poolSizeCount = 1;
  info.pPoolSizes = &size;
  descriptors_ = api_.create(api_.vkCreateDescriptorPool, api_.vkDestroyDescriptorPool, info,
                             "vkCreateDescriptorPool");
}

void Recording::start_clock() {
  if (place_.timestamp_bits == 0) fail<DeviceError>("this Vulkan device has no timestamps");
  auto info = blank<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
  info.queryType = VK_QUERY_TYPE_TIMESTAMP;
  info.queryCount = 2;
  timestamps_ =
      api_.create(api_.vkCreateQueryPool, api_.vkDestroyQueryPool, info, "vkCreateQueryPool");
  if (place_.computes) api_.vkCmdResetQueryPool(commands_.handle, timestamps_.get(), 0, 2);
  // The bottom of the pipe, so that the clock starts once earlier submissions have finished.
  api_.vkCmdWriteTimestamp(commands_.handle, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                           timestamps_.get(), 0);
}

void Recording::barrier(Scope earlier, Scope later) const {
  auto barrier = blank<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  barrier.srcAccessMask = earlier.writes;
  barrier.dstAccessMask = later.reads | later.writes;
  api_.vkCmdPipelineBarrier(commands_.handle, earlier.stages, later.stages, 0, 1, &barrier, 0,
                            nullptr, 0, nullptr);
}

void Recording::bind_descriptors(const hal::Launch& launch) const {
  VkDescriptorSetLayout set_layout = layout_.buffers.get();
  auto info = blank<VkDescriptorSetAllocateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
  info.descriptorPool = descriptors_.get();
  info.descriptorSetCount = 1;
  info.pSetLayouts = &set_layout;
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(api_.vkAllocateDescriptorSets(api_.device, &info, &set), "vkAllocateDescriptorSets");

  for (std::uint32_t slot = 0; slot < launch.buffers.size(); ++slot) {
    if (launch.buffers[slot] == nullptr) continue;
    const VkDescriptorBufferInfo buffer{
        Buffer::handle_of(launch.buffers[slot]), launch.offsets[slot],
        std::min(launch.bytes_of(slot), physical_.max_descriptor_bytes)};
    auto write = blank<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
    write.dstSet = set;
    write.dstBinding = slot;
    write.descriptorCount = 1;
    write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    write.pBufferInfo = &buffer;
    api_.vkUpdateDescriptorSets(api_.device, 1, &write, 0, nullptr);
  }
  api_.vkCmdBindDescriptorSets(commands_.handle, VK_PIPELINE_BIND_POINT_COMPUTE,
                               layout_.pipeline.get(), 0, 1, &set, 0, nullptr);
}

void Recording::add(const hal::Launch& launch) {
  if (std::exchange(bound_program_, launch.program) != launch.program) {
    api_.vkCmdBindPipeline(commands_.handle, VK_PIPELINE_BIND_POINT_COMPUTE,
                           Program::handle_of(launch.program));
  }
  if (needs_descriptors(physical_, launch)) bind_descriptors(launch);
  PushConstants constants{.words = launch.words()};
  std::ranges::transform(launch.buffers, launch.offsets, constants.addresses.begin(),
                         [](const hal::Buffer* buffer, std::size_t offset) {
                           return Buffer::address_of(buffer) + offset;
                         });
  api_.vkCmdPushConstants(commands_.handle, layout_.pipeline.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          sizeof(constants), &constants);
  api_.vkCmdDispatch(commands_.handle, static_cast<std::uint32_t>(launch.groups),
                     launch.planes[0] * launch.program->parts, launch.planes[1]);
}

void Recording::add(const hal::Copy& copy) const {
  const VkBufferCopy region{copy.source_offset, copy.destination_offset, copy.bytes};
  api_.vkCmdCopyBuffer(commands_.handle, Buffer::handle_of(copy.source),
                       Buffer::handle_of(copy.destination), 1, &region);
}

hal::Interval Recording::interval() const {
  ensure(timestamps_ != nullptr, "only a timed recording has a time");
  std::array<std::uint64_t, 2> ticks{};
  check(api_.vkGetQueryPoolResults(api_.device, timestamps_.get(), 0, 2, sizeof(ticks),
                                   ticks.data(), sizeof(ticks[0]),
                                   VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "vkGetQueryPoolResults");
  return hal::Interval::from_ticks(ticks[0], ticks[1], place_.timestamp_bits,
                                   physical_.timestamp_seconds);
}

}  // namespace sporkle::vulkan
