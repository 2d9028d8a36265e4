#include "backends/vulkan/arithmetic.hpp"

#include <algorithm>
#include <string_view>

#include "backends/vulkan/matrix_units.hpp"

namespace sporkle::vulkan {
namespace {

constexpr VkStructureType kSubgroupFeatures =
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES;
constexpr VkStructureType kFloat16Features =
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES;
constexpr VkStructureType kDotProductFeatures =
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES;

struct ArithmeticFeatures {
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups{};
  VkPhysicalDeviceShaderFloat16Int8Features float16{};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot_products{};
};

VkPhysicalDeviceSubgroupSizeControlProperties subgroup_sizes_of(const Physical& physical) {
  return physical.properties<VkPhysicalDeviceSubgroupSizeControlProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
}

// Intel's threads share their subgroup's registers, so a smaller subgroup leaves each thread more.
// A workgroup may have only so many subgroups, and the largest must still fit.
std::int64_t smallest_subgroup_of(const Physical& physical) {
  const VkPhysicalDeviceSubgroupSizeControlProperties sizes = subgroup_sizes_of(physical);
  VkPhysicalDeviceProperties properties{};
  physical.instance->vkGetPhysicalDeviceProperties(physical.handle, &properties);
  std::int64_t threads = sizes.minSubgroupSize;
  while (std::cmp_less(threads, sizes.maxSubgroupSize) &&
         std::cmp_less(threads * sizes.maxComputeWorkgroupSubgroups,
                       properties.limits.maxComputeWorkGroupInvocations))
    threads *= 2;
  return threads;
}

// Without full subgroups, a driver may leave any number of a subgroup's threads idle.
std::int64_t subgroup_threads_of(const Physical& physical) {
  constexpr VkSubgroupFeatureFlags kNeeded = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                             VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                             VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const auto subgroups = physical.properties<VkPhysicalDeviceSubgroupProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  if ((subgroups.supportedOperations & kNeeded) != kNeeded ||
      !physical.has_extension(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
    return 0;
  const auto control =
      physical.features<VkPhysicalDeviceSubgroupSizeControlFeatures>(kSubgroupFeatures);
  if ((control.computeFullSubgroups & control.subgroupSizeControl) == VK_FALSE) return 0;
  return offers_subgroup_sizes(physical) ? smallest_subgroup_of(physical) : subgroups.subgroupSize;
}

bool computes_in_float16(const Physical& physical) {
  return physical.version >= VK_API_VERSION_1_2 &&
         physical.features<VkPhysicalDeviceShaderFloat16Int8Features>(kFloat16Features)
                 .shaderFloat16 == VK_TRUE;
}

// A software driver's are no slower than the prelude's own.
bool has_fast_dot_products(const Physical& physical) {
  return physical.has_extension(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME) &&
         physical.features<VkPhysicalDeviceShaderIntegerDotProductFeatures>(kDotProductFeatures)
                 .shaderIntegerDotProduct == VK_TRUE &&
         (physical.is_software ||
          physical.properties<VkPhysicalDeviceShaderIntegerDotProductProperties>(
                      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)
                  .integerDotProduct4x8BitPackedSignedAccelerated == VK_TRUE);
}

// The structure of that type on the chain, which gets `spare` if it has none.
template <class Structure>
Structure& chained(VkDeviceCreateInfo& info, VkStructureType type, Structure& spare) {
  for (const auto* link = static_cast<const VkBaseInStructure*>(info.pNext); link != nullptr;
       link = link->pNext) {
    if (link->sType == type)
      return *reinterpret_cast<Structure*>(const_cast<VkBaseInStructure*>(link));
  }
  spare.sType = type;
  chain(info, spare);
  return spare;
}

}  // namespace

bool offers_subgroup_sizes(const Physical& physical) {
  const VkPhysicalDeviceSubgroupSizeControlProperties sizes = subgroup_sizes_of(physical);
  return sizes.minSubgroupSize < sizes.maxSubgroupSize && sets_subgroup_size(physical);
}

hal::Arithmetic find_arithmetic(const Physical& physical, const hal::Options& options,
                                DeviceInfo& info) {
  const std::int64_t threads = subgroup_threads_of(physical);
  return {
      .subgroup_threads = options.use(hal::Feature::subgroups, threads > 1, info) ? threads : 0,
      .float16 = options.use(hal::Feature::float16_arithmetic, computes_in_float16(physical), info),
      .dot_products =
          options.use(hal::Feature::integer_dot_products, has_fast_dot_products(physical), info)};
}

std::shared_ptr<void> enable_arithmetic(const hal::Arithmetic& arithmetic,
                                        std::vector<const char*>& extensions,
                                        VkDeviceCreateInfo& info) {
  const auto spare = std::make_shared<ArithmeticFeatures>();
  const auto add = [&](const char* extension) {
    if (std::ranges::count(extensions, std::string_view(extension)) == 0)
      extensions.push_back(extension);
  };
  if (arithmetic.subgroup_threads > 0) {
    add(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    auto& control = chained(info, kSubgroupFeatures, spare->subgroups);
    control.computeFullSubgroups = control.subgroupSizeControl = VK_TRUE;
  }
  if (arithmetic.float16) chained(info, kFloat16Features, spare->float16).shaderFloat16 = VK_TRUE;
  if (arithmetic.dot_products) {
    add(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
    chained(info, kDotProductFeatures, spare->dot_products).shaderIntegerDotProduct = VK_TRUE;
  }
  return spare;
}

}  // namespace sporkle::vulkan
