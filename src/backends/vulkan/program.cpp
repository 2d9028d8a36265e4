#include "backends/vulkan/program.hpp"

#include <array>
#include <string>

#include "backends/vulkan/spirv.hpp"

namespace sporkle::vulkan {

KernelLayout::KernelLayout(const Api& api) {
  std::array<VkDescriptorSetLayoutBinding, hal::baseline::kBuffers> bindings{};
  for (std::uint32_t slot = 0; slot < bindings.size(); ++slot) {
    bindings[slot] = {slot, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT,
                      nullptr};
  }
  auto set =
      blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  set.bindingCount = bindings.size();
  set.pBindings = bindings.data();
  buffers = api.create(api.vkCreateDescriptorSetLayout, api.vkDestroyDescriptorSetLayout, set,
                       "vkCreateDescriptorSetLayout");

  const VkPushConstantRange first_group{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(std::uint32_t)};
  VkDescriptorSetLayout set_layout = buffers.get();
  auto info = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  info.setLayoutCount = 1;
  info.pSetLayouts = &set_layout;
  info.pushConstantRangeCount = 1;
  info.pPushConstantRanges = &first_group;
  pipeline = api.create(api.vkCreatePipelineLayout, api.vkDestroyPipelineLayout, info,
                        "vkCreatePipelineLayout");
}

Program::Program(const Api& api, const Physical& physical, const KernelLayout& layout,
                 const hal::GlslSource& source) {
  std::string preamble = "#version 450\n";
  if (physical.float16_storage) preamble += "#define FLOAT16_STORAGE\n";
  if (physical.preserve_nan) preamble += "#define PRESERVE_NAN\n";
  const auto spirv = compile_to_spirv(source.text(preamble), source.shader->name);

  auto code = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  code.codeSize = spirv.size() * sizeof(std::uint32_t);
  code.pCode = spirv.data();
  const auto shader =
      api.create(api.vkCreateShaderModule, api.vkDestroyShaderModule, code, "vkCreateShaderModule");

  auto info = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  info.stage.module = shader.get();
  info.stage.pName = "main";
  info.layout = layout.pipeline.get();
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(api.vkCreateComputePipelines(api.device, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline),
        "vkCreateComputePipelines");
  pipeline_ = api.own(pipeline, api.vkDestroyPipeline);
}

}  // namespace sporkle::vulkan
