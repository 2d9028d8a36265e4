#pragma once

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/device.hpp"
#include "device/device.hpp"

namespace sporkle::vulkan {

/// As in prelude.glsl.
struct PushConstants {
  std::array<VkDeviceAddress, hal::baseline::kBuffers> addresses{};
  hal::Launch::Words words{};
};
static_assert(sizeof(PushConstants) <= 128, "Vulkan guarantees no more");

/// What every kernel takes: the push constants and, without addresses, some storage buffers.
struct KernelLayout {
  KernelLayout(const Api& api, std::uint32_t descriptors);

  Owned<VkDescriptorSetLayout> buffers;
  Owned<VkPipelineLayout> pipeline;
};

/// The whole shader, as the device compiles it.
std::string text_for(const Physical& physical, const hal::GlslSource& source);

class Program final : public hal::Program {
 public:
  Program(const Api& api, const Physical& physical, const KernelLayout& layout,
          const hal::GlslSource& source);

  static bool is_cached(const Physical& physical, const hal::GlslSource& source);
  static VkPipeline handle_of(const hal::Program* program) {
    return static_cast<const Program*>(program)->pipeline_.get();
  }

 private:
  Owned<VkPipeline> pipeline_;
};

}  // namespace sporkle::vulkan
