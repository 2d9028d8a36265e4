#include "backends/vulkan/recording.hpp"

#include <algorithm>
#include <array>

#include "backends/vulkan/buffer.hpp"
#include "core/error.hpp"

namespace sporkle::vulkan {
namespace {

constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

}  // namespace

Recording::Recording(const Api& api, const Physical& physical, const KernelLayout& layout,
                     std::span<const hal::Command> commands, hal::Timing timing)
    : api_(api), physical_(physical), layout_(layout) {
  const auto launches = std::ranges::count_if(commands, [](const hal::Command& command) {
    return std::holds_alternative<hal::Launch>(command);
  });
  if (launches > 0) reserve_descriptors(static_cast<std::uint32_t>(launches));

  begin();
  if (timing == hal::Timing::on) start_clock();
  for (const hal::Command& command : commands) {
    barrier(kStages, kReads | kWrites);  // The first one also orders this after other submissions.
    std::visit([this](const auto& each) { add(each); }, command);
  }
  if (timestamps_) {
    api_.vkCmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_.get(), 1);
  }
  check(api_.vkEndCommandBuffer(commands_), "vkEndCommandBuffer");
}

void Recording::begin() {
  auto pool = blank<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.queueFamilyIndex = physical_.queue_family;
  pool_ =
      api_.create(api_.vkCreateCommandPool, api_.vkDestroyCommandPool, pool, "vkCreateCommandPool");

  auto buffer = blank<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  buffer.commandPool = pool_.get();
  buffer.commandBufferCount = 1;
  check(api_.vkAllocateCommandBuffers(api_.device, &buffer, &commands_),
        "vkAllocateCommandBuffers");

  auto usage = blank<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  usage.flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;
  check(api_.vkBeginCommandBuffer(commands_, &usage), "vkBeginCommandBuffer");
}

void Recording::reserve_descriptors(std::uint32_t launches) {
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  launches * hal::baseline::kBuffers};
  auto info = blank<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
  info.maxSets = launches;
  info.poolSizeCount = 1;
  info.pPoolSizes = &size;
  descriptors_ = api_.create(api_.vkCreateDescriptorPool, api_.vkDestroyDescriptorPool, info,
                             "vkCreateDescriptorPool");
}

void Recording::start_clock() {
  if (physical_.timestamp_bits == 0) fail<DeviceError>("this Vulkan device has no timestamps");
  auto info = blank<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
  info.queryType = VK_QUERY_TYPE_TIMESTAMP;
  info.queryCount = 2;
  timestamps_ =
      api_.create(api_.vkCreateQueryPool, api_.vkDestroyQueryPool, info, "vkCreateQueryPool");
  api_.vkCmdResetQueryPool(commands_, timestamps_.get(), 0, 2);
  // The bottom of the pipe, so that the clock starts once earlier submissions have finished.
  api_.vkCmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_.get(), 0);
}

void Recording::barrier(VkPipelineStageFlags before_stages, VkAccessFlags before_access) const {
  auto barrier = blank<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  barrier.srcAccessMask = kWrites;
  barrier.dstAccessMask = before_access;
  api_.vkCmdPipelineBarrier(commands_, kStages, before_stages, 0, 1, &barrier, 0, nullptr, 0,
                            nullptr);
}

void Recording::add(const hal::Launch& launch) const {
  VkDescriptorSetLayout set_layout = layout_.buffers.get();
  auto info = blank<VkDescriptorSetAllocateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
  info.descriptorPool = descriptors_.get();
  info.descriptorSetCount = 1;
  info.pSetLayouts = &set_layout;
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(api_.vkAllocateDescriptorSets(api_.device, &info, &set), "vkAllocateDescriptorSets");

  for (std::uint32_t slot = 0; slot < launch.buffers.size(); ++slot) {
    if (launch.buffers[slot] == nullptr) continue;
    const VkDescriptorBufferInfo buffer{Buffer::handle_of(launch.buffers[slot]), 0, VK_WHOLE_SIZE};
    auto write = blank<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
    write.dstSet = set;
    write.dstBinding = slot;
    write.descriptorCount = 1;
    write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    write.pBufferInfo = &buffer;
    api_.vkUpdateDescriptorSets(api_.device, 1, &write, 0, nullptr);
  }

  constexpr VkPipelineBindPoint kCompute = VK_PIPELINE_BIND_POINT_COMPUTE;
  const auto first_group = static_cast<std::uint32_t>(launch.first_group);
  api_.vkCmdBindPipeline(commands_, kCompute, Program::handle_of(launch.program));
  api_.vkCmdBindDescriptorSets(commands_, kCompute, layout_.pipeline.get(), 0, 1, &set, 0, nullptr);
  api_.vkCmdPushConstants(commands_, layout_.pipeline.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          sizeof(first_group), &first_group);
  api_.vkCmdDispatch(commands_, static_cast<std::uint32_t>(launch.groups), 1, 1);
}

void Recording::add(const hal::Copy& copy) const {
  const VkBufferCopy region{copy.source_offset, copy.destination_offset, copy.bytes};
  api_.vkCmdCopyBuffer(commands_, Buffer::handle_of(copy.source),
                       Buffer::handle_of(copy.destination), 1, &region);
  if (copy.destination->mapping() != nullptr) {
    barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  }
}

double Recording::elapsed_seconds() const {
  ensure(timestamps_ != nullptr, "only a timed recording has a time");
  std::array<std::uint64_t, 2> ticks{};
  check(api_.vkGetQueryPoolResults(api_.device, timestamps_.get(), 0, 2, sizeof(ticks),
                                   ticks.data(), sizeof(ticks[0]),
                                   VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "vkGetQueryPoolResults");
  const std::uint64_t valid = ~std::uint64_t{0} >> (64 - physical_.timestamp_bits);
  return static_cast<double>((ticks[1] - ticks[0]) & valid) * physical_.timestamp_seconds;
}

}  // namespace sporkle::vulkan
