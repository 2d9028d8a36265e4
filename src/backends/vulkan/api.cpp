#include "backends/vulkan/api.hpp"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "core/error.hpp"
#include "core/shared_library.hpp"

namespace sporkle::vulkan {
namespace {

std::string describe(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "out of host memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "out of device memory";
    case VK_ERROR_TOO_MANY_OBJECTS:
      return "the driver's limit on allocations was reached";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "the driver could not start";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no driver is installed";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "a layer that the environment asks for is missing";
    default:
      return fmt::format("VkResult {}", static_cast<int>(result));
  }
}

}  // namespace

void check(VkResult result, std::string_view call) {
  if (result >= VK_SUCCESS) return;
  const std::string message = fmt::format("{} failed: {}", call, describe(result));
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
      result == VK_ERROR_TOO_MANY_OBJECTS) {
    throw OutOfMemoryError(message);
  }
  throw DeviceError(message);
}

bool lists(std::span<const VkExtensionProperties> extensions, std::string_view name) {
  return std::ranges::any_of(extensions,
                             [&](const auto& each) { return each.extensionName == name; });
}

#define SPORKLE_VULKAN_LOAD(name) name = reinterpret_cast<PFN_##name>(find(#name));

Instance::Instance() {
  // The wheel carries a loader, for machines that have only a driver.
  const SharedLibrary loader("libvulkan.so.1", "libsporkle-vulkan.so.1");
  vkGetInstanceProcAddr = loader.function<PFN_vkGetInstanceProcAddr>("vkGetInstanceProcAddr");
  const auto find = [&](const char* name) { return vkGetInstanceProcAddr(handle, name); };

  const auto SPORKLE_VULKAN_LOAD(vkEnumerateInstanceVersion);
  if (vkEnumerateInstanceVersion == nullptr) {
    fail<DeviceError>("the Vulkan loader is version 1.0, and Sporkle needs 1.1");
  }
  check(vkEnumerateInstanceVersion(&version), "vkEnumerateInstanceVersion");
  version = std::min(version, VK_API_VERSION_1_2);

  auto application = blank<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Sporkle";
  application.apiVersion = version;
  auto info = blank<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;
#ifdef VK_KHR_portability_enumeration
  // Without this, the loader hides the drivers that are layers over other APIs, such as Metal.
  static constexpr const char* kPortability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  const auto SPORKLE_VULKAN_LOAD(vkEnumerateInstanceExtensionProperties);
  if (lists(enumerate<VkExtensionProperties>(vkEnumerateInstanceExtensionProperties, nullptr),
            kPortability)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &kPortability;
  }
#endif
  const auto SPORKLE_VULKAN_LOAD(vkCreateInstance);
  check(vkCreateInstance(&info, nullptr, &handle), "vkCreateInstance");
  SPORKLE_VULKAN_INSTANCE_FUNCTIONS(SPORKLE_VULKAN_LOAD)
}

Instance::~Instance() {
  if (!has_stuck_device) vkDestroyInstance(handle, nullptr);
}

Api::Api(std::shared_ptr<const Instance> owner, VkPhysicalDevice physical, std::uint32_t version,
         const VkDeviceCreateInfo& info)
    : instance(std::move(owner)) {
  for (const auto& queues : std::span(info.pQueueCreateInfos, info.queueCreateInfoCount)) {
    queue_families.push_back(queues.queueFamilyIndex);
  }
  check(instance->vkCreateDevice(physical, &info, nullptr, &device), "vkCreateDevice");
  const auto find = [&](const char* name) { return instance->vkGetDeviceProcAddr(device, name); };
  SPORKLE_VULKAN_DEVICE_FUNCTIONS(SPORKLE_VULKAN_LOAD)
  if (version < VK_API_VERSION_1_2) {
    vkWaitSemaphores = reinterpret_cast<PFN_vkWaitSemaphores>(find("vkWaitSemaphoresKHR"));
    vkGetSemaphoreCounterValue =
        reinterpret_cast<PFN_vkGetSemaphoreCounterValue>(find("vkGetSemaphoreCounterValueKHR"));
  }
}

Api::~Api() {
  if (disposal.catch_up()) {
    vkDestroyDevice(device, nullptr);
  } else {
    instance->has_stuck_device = true;
  }
}

}  // namespace sporkle::vulkan
