#include "backends/vulkan/matrix_units.hpp"

#include <algorithm>

namespace sporkle::vulkan {

#ifdef VK_KHR_cooperative_matrix

namespace {

struct Features {
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix{};
  VkPhysicalDeviceVulkanMemoryModelFeatures memory_model{};
  VkPhysicalDeviceShaderFloat16Int8Features float16{};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups{};
#ifdef VK_KHR_shader_bfloat16
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16{};
#endif
};

template <class Head>
void chain_features(Head& head, Features& features, [[maybe_unused]] bool with_bfloat16) {
  const auto add = [&](auto& structure, VkStructureType type) {
    structure.sType = type;
    chain(head, structure);
  };
  add(features.matrix, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
  add(features.memory_model, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES);
  add(features.float16, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES);
  add(features.subgroups, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
#ifdef VK_KHR_shader_bfloat16
  if (with_bfloat16) {
    add(features.bfloat16, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR);
  }
#endif
}

// Those with float32 sums, the largest first.
std::vector<hal::MatrixShape> shapes_for(const Physical& physical, VkComponentTypeKHR operands) {
  const auto list =
      physical.instance->function<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
          "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  std::uint32_t count = 0;
  if (list == nullptr || list(physical.handle, &count, nullptr) != VK_SUCCESS) return {};
  std::vector offered(count, blank<VkCooperativeMatrixPropertiesKHR>(
                                 VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR));
  check(list(physical.handle, &count, offered.data()), "listing cooperative matrices");

  std::vector<hal::MatrixShape> shapes;
  for (const VkCooperativeMatrixPropertiesKHR& each : offered) {
    if (each.AType == operands && each.BType == operands &&
        each.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && each.ResultType == each.CType &&
        each.scope == VK_SCOPE_SUBGROUP_KHR) {
      shapes.push_back({each.MSize, each.NSize, each.KSize});
    }
  }
  std::ranges::stable_sort(shapes, std::greater(), &hal::MatrixShape::products);
  return shapes;
}

}  // namespace

std::optional<hal::MatrixUnits> find_matrix_units(const Physical& physical) {
  if (physical.version < VK_API_VERSION_1_2 || !physical.float16_storage ||
      !physical.has_extension(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) ||
      !physical.has_extension(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    return std::nullopt;
  }
  Features features;
  auto head = blank<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
  chain_features(head, features, physical.has_extension("VK_KHR_shader_bfloat16"));
  physical.instance->vkGetPhysicalDeviceFeatures2(physical.handle, &head);
  if ((features.matrix.cooperativeMatrix & features.memory_model.vulkanMemoryModel &
       features.memory_model.vulkanMemoryModelDeviceScope & features.float16.shaderFloat16 &
       features.subgroups.computeFullSubgroups) == VK_FALSE) {
    return std::nullopt;
  }
  const std::vector<hal::MatrixShape> shapes = shapes_for(physical, VK_COMPONENT_TYPE_FLOAT16_KHR);
  if (shapes.empty()) return std::nullopt;

  hal::MatrixUnits units{shapes.front(),
                         physical
                             .properties<VkPhysicalDeviceSubgroupProperties>(
                                 VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES)
                             .subgroupSize};
#ifdef VK_KHR_shader_bfloat16
  units.bfloat16 =
      features.bfloat16.shaderBFloat16CooperativeMatrix == VK_TRUE &&
      std::ranges::count(shapes_for(physical, VK_COMPONENT_TYPE_BFLOAT16_KHR), units.shape) > 0;
#endif
  return units;
}

std::shared_ptr<void> enable_matrix_units(const hal::MatrixUnits& units,
                                          std::vector<const char*>& extensions,
                                          VkDeviceCreateInfo& info) {
  const auto features = std::make_shared<Features>();
  extensions.push_back(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
  extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  features->matrix.cooperativeMatrix = VK_TRUE;
  features->memory_model.vulkanMemoryModel = VK_TRUE;
  features->memory_model.vulkanMemoryModelDeviceScope = VK_TRUE;  // Or no kernel may use atomics.
  features->float16.shaderFloat16 = VK_TRUE;
  features->subgroups.computeFullSubgroups = VK_TRUE;
#ifdef VK_KHR_shader_bfloat16
  if (units.bfloat16) extensions.push_back(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME);
  features->bfloat16.shaderBFloat16Type = VK_TRUE;
  features->bfloat16.shaderBFloat16CooperativeMatrix = VK_TRUE;
#endif
  chain_features(info, *features, units.bfloat16);
  return features;
}

#else

std::optional<hal::MatrixUnits> find_matrix_units(const Physical& /*physical*/) {
  return std::nullopt;
}

std::shared_ptr<void> enable_matrix_units(const hal::MatrixUnits& /*units*/,
                                          std::vector<const char*>& /*extensions*/,
                                          VkDeviceCreateInfo& /*info*/) {
  return nullptr;
}

#endif

}  // namespace sporkle::vulkan
