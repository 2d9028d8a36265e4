#include "backends/vulkan/matrix_units.hpp"

#include <algorithm>

namespace sporkle::vulkan {
namespace {

VkPhysicalDeviceSubgroupSizeControlProperties subgroup_sizes(const Physical& physical) {
  return physical.properties<VkPhysicalDeviceSubgroupSizeControlProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
}

}  // namespace

bool sets_subgroup_size(const Physical& physical) {
  return (subgroup_sizes(physical).requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
}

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

// The largest come first.
std::vector<hal::MatrixShape> shapes_for(const Physical& physical, VkComponentTypeKHR operands,
                                         VkComponentTypeKHR sums = VK_COMPONENT_TYPE_FLOAT32_KHR) {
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
    if (each.AType == operands && each.BType == operands && each.CType == sums &&
        each.ResultType == sums && each.saturatingAccumulation == VK_FALSE &&
        each.scope == VK_SCOPE_SUBGROUP_KHR) {
      shapes.push_back({each.MSize, each.NSize, each.KSize});
    }
  }
  std::ranges::stable_sort(shapes, std::greater(), &hal::MatrixShape::products);
  return shapes;
}

std::uint32_t least_subgroup_threads(const Physical& physical) {
  if (sets_subgroup_size(physical)) return subgroup_sizes(physical).minSubgroupSize;
  return physical
      .properties<VkPhysicalDeviceSubgroupProperties>(
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES)
      .subgroupSize;
}

// Before version 25.2, Mesa offers the extension on every Intel GPU, and emulates what is missing
// with code that takes minutes to compile. The GPUs that have the units are Xe2 and later, whose
// subgroups have at least 16 threads, and the Arc cards, which have mesh shaders.
bool emulates_matrices(const Physical& physical, VkDriverId driver, std::uint32_t least_threads) {
  VkPhysicalDeviceProperties properties{};
  physical.instance->vkGetPhysicalDeviceProperties(physical.handle, &properties);
  const bool is_arc_card = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU &&
                           physical.has_extension("VK_EXT_mesh_shader");
  return driver == VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA &&
         properties.driverVersion < VK_MAKE_API_VERSION(0, 25, 2, 0) && least_threads < 16 &&
         !is_arc_card;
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
       features.subgroups.computeFullSubgroups & features.subgroups.subgroupSizeControl) ==
      VK_FALSE) {
    return std::nullopt;
  }
  const std::vector<hal::MatrixShape> shapes = shapes_for(physical, VK_COMPONENT_TYPE_FLOAT16_KHR);
  const std::uint32_t threads = least_subgroup_threads(physical);
  const VkDriverId driver = physical
                                .properties<VkPhysicalDeviceDriverProperties>(
                                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES)
                                .driverID;
  if (shapes.empty() || emulates_matrices(physical, driver, threads)) return std::nullopt;

  // The smallest subgroup is the one that the units are built for: 32 threads on AMD's RDNA, and 8
  // or 16 on Intel's. A larger one leaves each thread fewer registers, or a smaller share of a
  // matrix than one load brings.
  hal::MatrixUnits units{.shape = shapes.front(), .subgroup_threads = threads};
  units.has_mma_layout = driver == VK_DRIVER_ID_NVIDIA_PROPRIETARY &&
                         units.shape == hal::MatrixShape{16, 16, 16} &&
                         units.subgroup_threads == 32;
  const auto integers =
      shapes_for(physical, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR);
  for (const std::int64_t depth : {units.shape.depth, 2 * units.shape.depth}) {
    const hal::MatrixShape shape{units.shape.rows, units.shape.columns, depth};
    if (features.float16.shaderInt8 == VK_TRUE && std::ranges::count(integers, shape) > 0)
      units.int8_depth = depth;
  }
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
  features->float16.shaderInt8 = units.int8_depth > 0 ? VK_TRUE : VK_FALSE;
  features->subgroups.computeFullSubgroups = VK_TRUE;
  features->subgroups.subgroupSizeControl = VK_TRUE;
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
