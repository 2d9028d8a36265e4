// Compiles each layer's untuned choice for an AMD chip, and fails if any spills registers. It needs
// Mesa's RADV and no card; docs/porting.md has the command.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <sporkle/sporkle.hpp>
#include <utility>

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/backend.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "tune/shortlist.hpp"

namespace {

using namespace sporkle;

// Vulkan's functions take no closure, so the wrappers share this.
struct Driver {
  PFN_vkGetDeviceProcAddr find = nullptr;
  PFN_vkCreateDevice create_device = nullptr;
  std::map<std::string, std::uint64_t> most;  // Of each statistic, over the pipelines so far.
} driver;

template <class Function>
Function real(VkDevice device, const char* name) {
  return reinterpret_cast<Function>(driver.find(device, name));
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* given,
                       const VkAllocationCallbacks* callbacks, VkDevice* device) {
  VkDeviceCreateInfo info = *given;
  std::vector names(info.ppEnabledExtensionNames,
                    info.ppEnabledExtensionNames + info.enabledExtensionCount);
  names.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
  info.ppEnabledExtensionNames = names.data();
  ++info.enabledExtensionCount;
  auto features = vulkan::blank<VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR);
  features.pipelineExecutableInfo = VK_TRUE;
  vulkan::chain(info, features);
  return driver.create_device(physical, &info, callbacks, device);
}

void record_statistics(VkDevice device, VkPipeline pipeline) {
  auto executable =
      vulkan::blank<VkPipelineExecutableInfoKHR>(VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR);
  executable.pipeline = pipeline;
  const auto list = real<PFN_vkGetPipelineExecutableStatisticsKHR>(
      device, "vkGetPipelineExecutableStatisticsKHR");
  std::uint32_t count = 0;
  list(device, &executable, &count, nullptr);
  std::vector statistics(count, vulkan::blank<VkPipelineExecutableStatisticKHR>(
                                    VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR));
  list(device, &executable, &count, statistics.data());
  for (const VkPipelineExecutableStatisticKHR& statistic : statistics) {
    std::uint64_t& most = driver.most[static_cast<const char*>(statistic.name)];
    most = std::max(most, statistic.value.u64);
  }
}

VkResult create_pipeline(VkDevice device, VkPipelineCache /*cache*/, std::uint32_t /*count*/,
                         const VkComputePipelineCreateInfo* given,
                         const VkAllocationCallbacks* callbacks, VkPipeline* pipeline) {
  VkComputePipelineCreateInfo info = *given;
  info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  const VkResult result = real<PFN_vkCreateComputePipelines>(device, "vkCreateComputePipelines")(
      device, VK_NULL_HANDLE, 1, &info, callbacks, pipeline);
  if (result == VK_SUCCESS) record_statistics(device, *pipeline);
  return result;
}

// With no card the driver has no semaphores, and nothing is submitted.
VkResult create_no_semaphore(VkDevice /*device*/, const VkSemaphoreCreateInfo* /*info*/,
                             const VkAllocationCallbacks* /*callbacks*/, VkSemaphore* semaphore) {
  *semaphore = VK_NULL_HANDLE;
  return VK_SUCCESS;
}

PFN_vkVoidFunction find_wrapper(VkDevice device, const char* name) {
  const std::string_view wanted = name;
  if (wanted == "vkCreateComputePipelines")
    return reinterpret_cast<PFN_vkVoidFunction>(create_pipeline);
  if (wanted == "vkCreateSemaphore")
    return reinterpret_cast<PFN_vkVoidFunction>(create_no_semaphore);
  return driver.find(device, name);
}

// Nor does it state a size, so the card is taken to be a large one.
hal::Adapter imagined_card() {
  const auto instance = std::make_shared<vulkan::Instance>();
  driver.find = std::exchange(instance->vkGetDeviceProcAddr, find_wrapper);
  driver.create_device = std::exchange(instance->vkCreateDevice, create_device);
  const std::vector<hal::Adapter> adapters = vulkan::adapters_of(instance, {});
  const auto found = std::ranges::find_if(adapters, [](const hal::Adapter& adapter) {
    return adapter.info.name.find("RADV") != std::string::npos;
  });
  if (found == adapters.end()) throw InputError("RADV has no device; set RADV_FORCE_FAMILY");
  hal::Adapter adapter = *found;
  adapter.capabilities.machine.cores = 64;
  adapter.capabilities.max_buffer_bytes = 2048 * kMiB;
  adapter.capabilities.max_scratch_bytes = 256 * kMiB;
  return adapter;
}

bool spills(hal::Device& device, const hal::Capabilities& capabilities, const BenchLayer& layer) {
  driver.most.clear();
  const conv::Operation operation(conv::validate_layer(layer));
  const plan::Candidate choice =
      tuning::ranked(operation.proposals(capabilities), "", operation.name(), "RADV").front();
  for (const plan::Step& step : operation.recipe(choice, capabilities).run)
    device.compile(step.source);
  const std::uint64_t spilled = driver.most.at("Spilled VGPRs") + driver.most.at("Spilled SGPRs");
  const std::uint64_t scratch = driver.most.at("Scratch size");
  fmt::print("| {} | {} | {} | {} | {} | {} |\n", layer.name, layer.input[0],
             layer.options.layout == Layout::nchw ? "NCHW" : "NHWC", driver.most.at("VGPRs"),
             spilled, scratch);
  return spilled + scratch > 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2 && argc != 3) throw InputError("usage: count_spills SUITE.json [BATCH]");
    const hal::Adapter card = imagined_card();
    const std::unique_ptr<hal::Device> device = card.open();
    fmt::print("{}\n\n| Layer | Batch | Layout | Registers | Spilled | Scratch bytes |\n",
               card.info.name);
    fmt::print("|---|--:|---|--:|--:|--:|\n");
    bool any_spills = false;
    for (BenchLayer& layer : load_suite(argv[1])) {
      if (argc == 3) layer.input[0] = std::stoll(argv[2]);
      for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
        layer.options.layout = layout;
        any_spills |= spills(*device, card.capabilities, layer);
      }
    }
    return any_spills ? 1 : 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 2;
  }
}
