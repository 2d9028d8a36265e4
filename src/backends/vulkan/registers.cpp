#include "backends/vulkan/registers.hpp"

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace sporkle::vulkan {
namespace {

// Vulkan leaves the names of statistics to the drivers. Spills into other registers are left out.
constexpr std::string_view kInstructionNames[] = {"instructions", "instruction count"};
constexpr std::string_view kSpillNames[] = {"spills",           "spill count", "spilled vgprs",
                                            "spills to memory", "stp count",   "tmu spills"};
constexpr std::string_view kPrivateMemoryNames[] = {
    "scratch", "scratch size", "scratch memory size", "slm size", "spill size"};

std::vector<VkPipelineExecutableStatisticKHR> list_statistics(const Api& api, VkPipeline pipeline) {
  const auto list = reinterpret_cast<PFN_vkGetPipelineExecutableStatisticsKHR>(
      api.instance->vkGetDeviceProcAddr(api.device, "vkGetPipelineExecutableStatisticsKHR"));
  const auto list_executables = reinterpret_cast<PFN_vkGetPipelineExecutablePropertiesKHR>(
      api.instance->vkGetDeviceProcAddr(api.device, "vkGetPipelineExecutablePropertiesKHR"));
  auto whole = blank<VkPipelineInfoKHR>(VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR);
  whole.pipeline = pipeline;
  std::uint32_t executables = 0;
  check(list_executables(api.device, &whole, &executables, nullptr), "listing executables");

  std::vector<VkPipelineExecutableStatisticKHR> all;
  auto part = blank<VkPipelineExecutableInfoKHR>(VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR);
  part.pipeline = pipeline;
  for (; part.executableIndex < executables; ++part.executableIndex) {
    std::uint32_t count = 0;
    check(list(api.device, &part, &count, nullptr), "counting statistics");
    std::vector own(count, blank<VkPipelineExecutableStatisticKHR>(
                               VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR));
    check(list(api.device, &part, &count, own.data()), "listing statistics");
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

}  // namespace

std::int64_t thread_registers(const Physical& physical) {
  if (physical.has_extension(VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) {
    return physical
        .properties<VkPhysicalDeviceShaderCorePropertiesAMD>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD)
        .maxVgprAllocation;
  }
  return physical.has_extension(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)
             ? hal::kNvidiaThreadRegisters
             : 0;
}

std::optional<hal::Statistics> statistics_of(const Api& api, VkPipeline pipeline) {
  hal::Statistics statistics;
  bool counts_spills = false;
  for (const VkPipelineExecutableStatisticKHR& each : list_statistics(api, pipeline)) {
    if (each.format != VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR) continue;
    std::string name = static_cast<const char*>(each.name);
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto take = [&](std::span<const std::string_view> names, std::uint64_t& most) {
      const bool is_named = std::ranges::count(names, name) > 0;
      if (is_named) most = std::max(most, each.value.u64);
      return is_named;
    };
    take(kInstructionNames, statistics.instructions);
    take(kPrivateMemoryNames, statistics.private_bytes);
    counts_spills |= take(kSpillNames, statistics.spills);
  }
  return counts_spills ? std::optional(statistics) : std::nullopt;
}

}  // namespace sporkle::vulkan
