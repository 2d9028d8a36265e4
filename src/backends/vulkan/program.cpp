#include "backends/vulkan/program.hpp"

#include <fmt/format.h>
#include <array>

#include <cstring>
#include <optional>
#include <string>

#include "backends/vulkan/arithmetic.hpp"
#include "backends/vulkan/matrix_units.hpp"
#include "backends/vulkan/registers.hpp"
#include "backends/vulkan/spirv.hpp"

namespace sporkle::vulkan {

std::string text_for(const Physical& physical, const hal::GlslSource& source) {
  const auto define = [](const char* name, bool is_set) {
    return is_set ? fmt::format("#define {}\n", name) : "";
  };
  std::string preamble =
      fmt::format("#version 450\n{}{}{}{}{}", define("SOFTWARE", physical.is_software),
                  define("FUSES_FMA", physical.fuses_fma),
                  define("BUFFER_ADDRESSES", physical.buffer_addresses),
                  define("FLOAT16_STORAGE", physical.float16_storage),
                  define("PRESERVE_NAN", physical.preserve_nan));
  if (const auto& units = physical.matrix_units; units && source.uses_matrix_units) {
    preamble += fmt::format(
        "#define MATRIX_ROWS {}\n#define MATRIX_COLUMNS {}\n#define MATRIX_DEPTH {}\n"
        "#define INT8_DEPTH {}\n#define SUBGROUP_THREADS {}\n",
        units->shape.rows, units->shape.columns, units->shape.depth, units->int8_depth,
        units->subgroup_threads);
    preamble += define("ROUNDS_TO_FLOAT16", physical.rounds_to_float16);
  } else {
    preamble +=
        define("CAN_ROUND_TO_FLOAT16", physical.rounds_to_float16 && physical.arithmetic.float16);
  }
  return source.text(preamble + physical.arithmetic.definitions());
}

namespace {

using Section = hal::DiskCache::Section;

std::string spirv_key_of(const std::string& text) {
  return "vulkan1.1 " + hal::digest(text);
}

std::string pipeline_key_of(const Physical& physical, const std::string& spirv) {
  return physical.pipeline_key + ' ' + hal::digest(spirv);
}

// Zero leaves its size to the driver.
std::int64_t required_subgroup(const Physical& physical, const hal::GlslSource& source) {
  if (const auto& units = physical.matrix_units; units && source.uses_matrix_units)
    return sets_subgroup_size(physical) ? units->subgroup_threads : 0;
  return source.uses_subgroups && offers_subgroup_sizes(physical)
             ? physical.arithmetic.subgroup_threads
             : 0;
}

Owned<VkPipelineCache> create_pipeline_cache(const Api& api, const std::string& contents) {
  auto info = blank<VkPipelineCacheCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO);
  info.initialDataSize = contents.size();
  info.pInitialData = contents.data();
  return api.create(api.vkCreatePipelineCache, api.vkDestroyPipelineCache, info,
                    "vkCreatePipelineCache");
}

std::string contents_of(const Api& api, VkPipelineCache cache) {
  std::size_t bytes = 0;
  check(api.vkGetPipelineCacheData(api.device, cache, &bytes, nullptr), "vkGetPipelineCacheData");
  std::string contents(bytes, '\0');
  check(api.vkGetPipelineCacheData(api.device, cache, &bytes, contents.data()),
        "vkGetPipelineCacheData");
  contents.resize(bytes);
  return contents;
}

}  // namespace

KernelLayout::KernelLayout(const Api& api, std::uint32_t descriptors) {
  std::array<VkDescriptorSetLayoutBinding, hal::baseline::kBuffers> bindings{};
  for (std::uint32_t slot = 0; slot < bindings.size(); ++slot) {
    bindings[slot] = {slot, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT,
                      nullptr};
  }
  auto set =
      blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  set.bindingCount = descriptors;
  set.pBindings = bindings.data();
  buffers = api.create(api.vkCreateDescriptorSetLayout, api.vkDestroyDescriptorSetLayout, set,
                       "vkCreateDescriptorSetLayout");

  const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(PushConstants)};
  VkDescriptorSetLayout set_layout = buffers.get();
  auto info = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  info.setLayoutCount = 1;
  info.pSetLayouts = &set_layout;
  info.pushConstantRangeCount = 1;
  info.pPushConstantRanges = &constants;
  pipeline = api.create(api.vkCreatePipelineLayout, api.vkDestroyPipelineLayout, info,
                        "vkCreatePipelineLayout");
}

bool Program::is_cached(const Physical& physical, const hal::GlslSource& source) {
  const auto spirv = physical.cache->load(Section::spirv, spirv_key_of(text_for(physical, source)));
  return spirv && physical.cache->load(Section::pipelines, pipeline_key_of(physical, *spirv));
}

Program::Program(const Api& api, const Physical& physical, const KernelLayout& layout,
                 const hal::GlslSource& source) {
  is_whole = source.is_whole;
  const std::string text = text_for(physical, source);
  const std::string spirv_key = spirv_key_of(text);
  std::optional<std::string> spirv = physical.cache->load(Section::spirv, spirv_key);
  if (!spirv) {
    spirv = compile_to_spirv(text, source);
    physical.cache->store(Section::spirv, spirv_key, *spirv);
    compiled_from_source = true;
  }

  std::vector<std::uint32_t> words(spirv->size() / sizeof(std::uint32_t));
  auto code = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  code.codeSize = words.size() * sizeof(std::uint32_t);
  code.pCode = words.data();
  std::memcpy(words.data(), spirv->data(), code.codeSize);
  const auto shader =
      api.create(api.vkCreateShaderModule, api.vkDestroyShaderModule, code, "vkCreateShaderModule");

  auto info = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  info.stage.module = shader.get();
  if (source.uses_matrix_units || source.uses_subgroups)
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  auto subgroup = blank<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo>(
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
  subgroup.requiredSubgroupSize = static_cast<std::uint32_t>(required_subgroup(physical, source));
  if (subgroup.requiredSubgroupSize > 0) chain(info.stage, subgroup);
  info.stage.pName = "main";
  info.layout = layout.pipeline.get();
  if (physical.has_statistics) info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;

  // A pipeline cache per program, so that processes never have to merge theirs.
  const std::string key = pipeline_key_of(physical, *spirv);
  const std::optional<std::string> stored = physical.cache->load(Section::pipelines, key);
  const auto cache = create_pipeline_cache(api, stored.value_or(""));
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(api.vkCreateComputePipelines(api.device, cache.get(), 1, &info, nullptr, &pipeline),
        "vkCreateComputePipelines");
  pipeline_ = api.own(pipeline, api.vkDestroyPipeline);
  if (physical.has_statistics) statistics = statistics_of(api, pipeline);
  if (!stored) physical.cache->store(Section::pipelines, key, contents_of(api, cache.get()));
}

}  // namespace sporkle::vulkan
