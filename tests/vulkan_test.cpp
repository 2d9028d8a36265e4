// What other Vulkan drivers may do, acted out between the backend and this machine's driver.
#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>
#include <optional>

#include "backends/vulkan/backend.hpp"
#include "backends/vulkan/memory.hpp"
#include "core/error.hpp"
#include "device/runtime.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::testing {
namespace {

constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

// Vulkan's functions take no closure, so the understudies share this.
struct Script {
  std::optional<hal::Fence> reported_fence;
  VkResult counter_result = VK_SUCCESS;
  bool is_portability_driver = false;

  int frees = 0;
  bool enabled_subset = false;
  bool closed_device = false;

  PFN_vkGetDeviceProcAddr find = nullptr;
  PFN_vkCreateDevice create_device = nullptr;
  PFN_vkEnumerateDeviceExtensionProperties list_extensions = nullptr;
} script;

template <class Function>
Function real(VkDevice device, const char* name) {
  return reinterpret_cast<Function>(script.find(device, name));
}

// The real work ends first, whatever the script then says of it.
VkResult get_counter(VkDevice device, VkSemaphore semaphore, std::uint64_t* value) {
  real<PFN_vkDeviceWaitIdle>(device, "vkDeviceWaitIdle")(device);
  real<PFN_vkGetSemaphoreCounterValue>(device, "vkGetSemaphoreCounterValue")(device, semaphore,
                                                                             value);
  *value = script.reported_fence.value_or(*value);
  return script.counter_result;
}

void free_memory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* callbacks) {
  ++script.frees;
  real<PFN_vkFreeMemory>(device, "vkFreeMemory")(device, memory, callbacks);
}

void close_device(VkDevice device, const VkAllocationCallbacks* callbacks) {
  script.closed_device = true;
  real<PFN_vkDestroyDevice>(device, "vkDestroyDevice")(device, callbacks);
}

PFN_vkVoidFunction find_understudy(VkDevice device, const char* name) {
  const std::string_view wanted = name;
  if (wanted == "vkGetSemaphoreCounterValue")
    return reinterpret_cast<PFN_vkVoidFunction>(get_counter);
  if (wanted == "vkFreeMemory") return reinterpret_cast<PFN_vkVoidFunction>(free_memory);
  if (wanted == "vkDestroyDevice") return reinterpret_cast<PFN_vkVoidFunction>(close_device);
  return script.find(device, name);
}

VkResult list_extensions(VkPhysicalDevice physical, const char* layer, std::uint32_t* count,
                         VkExtensionProperties* extensions) {
  const VkResult result = script.list_extensions(physical, layer, count, extensions);
  if (script.is_portability_driver) {
    if (extensions != nullptr) std::strcpy(extensions[*count].extensionName, kPortabilitySubset);
    ++*count;
  }
  return result;
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* given,
                       const VkAllocationCallbacks* callbacks, VkDevice* device) {
  VkDeviceCreateInfo info = *given;
  std::vector names(info.ppEnabledExtensionNames,
                    info.ppEnabledExtensionNames + info.enabledExtensionCount);
  script.enabled_subset = std::erase(names, std::string_view(kPortabilitySubset)) == 1;
  info.ppEnabledExtensionNames = names.data();
  info.enabledExtensionCount = static_cast<std::uint32_t>(names.size());
  return script.create_device(physical, &info, callbacks, device);
}

class VulkanDriver : public ::testing::Test {
 protected:
  VulkanDriver() {
    script = {};
    script.find = std::exchange(instance_->vkGetDeviceProcAddr, find_understudy);
    script.create_device = std::exchange(instance_->vkCreateDevice, create_device);
    script.list_extensions =
        std::exchange(instance_->vkEnumerateDeviceExtensionProperties, list_extensions);
  }

  void open() {
    hal::Adapter adapter = vulkan::adapters_of(instance_, {}).front();
    adapter.capabilities.patience_seconds = 0.05;
    runtime_.emplace(adapter);
  }

  // Submits a copy, whose wait must fail. Then drops all that it used. Returns the error.
  std::string fail_a_copy(hal::Queue queue = hal::Queue::compute) {
    const hal::Lease target = runtime_->allocate(16, "a test");
    const auto source = runtime_->allocate_mapped(16, hal::Memory::upload, "a test");
    hal::CommandList commands = runtime_->command_list();
    commands.add(hal::Copy{source.get(), 0, target.get(), 0, 16});
    const auto replay = runtime_->record(commands, hal::Timing::off, queue);
    replay->submit();
    try {
      replay->wait();
    } catch (const DeviceError& error) {
      return error.what();
    }
    return {};
  }

  std::shared_ptr<vulkan::Instance> instance_ = std::make_shared<vulkan::Instance>();
  std::optional<hal::Runtime> runtime_;
};

TEST_F(VulkanDriver, KeepsTheMemoryOfSlowWorkUntilItEnds) {
  open();
  script.reported_fence = 0;
  EXPECT_THAT(fail_a_copy(), ::testing::HasSubstr("may have hung"));
  EXPECT_EQ(script.frees, 0);

  script.reported_fence.reset();
  runtime_->timeline().wait(1);
  runtime_->allocate(1024, "a test");
  EXPECT_EQ(script.frees, 1);
  runtime_.reset();
  EXPECT_EQ(script.frees, 3);
  EXPECT_TRUE(script.closed_device);
}

TEST_F(VulkanDriver, LendsNoBufferAgainThatALateUploadMayOverwrite) {
  open();
  const auto next_lease = [&] { return runtime_->allocate(16, "a test")->id(); };
  const std::uint64_t target = next_lease();
  script.reported_fence = 0;
  EXPECT_THAT(fail_a_copy(hal::Queue::upload), ::testing::HasSubstr("may have hung"));
  EXPECT_NE(next_lease(), target);

  script.reported_fence.reset();
  const std::uint64_t pooled = next_lease();
  EXPECT_EQ(next_lease(), pooled);
}

// In a process of its own, as the device is leaked on purpose.
TEST_F(VulkanDriver, LeavesAStuckDeviceOpen) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto close_while_stuck = [&] {
    open();
    script.reported_fence = 0;
    fail_a_copy();
    instance_->vkDestroyInstance = [](VkInstance, const VkAllocationCallbacks*) { std::_Exit(1); };
    runtime_.reset();
    instance_.reset();
    std::_Exit(script.frees + (script.closed_device ? 1 : 0));
  };
  EXPECT_EXIT(close_while_stuck(), ::testing::ExitedWithCode(0), "");
}

TEST_F(VulkanDriver, KnowsALostDeviceByEitherSignAndClosesIt) {
  for (const bool says_so : {true, false}) {
    open();
    script.closed_device = false;
    script.counter_result = says_so ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
    script.reported_fence = says_so ? 0 : UINT64_MAX;
    EXPECT_THAT(fail_a_copy(), ::testing::HasSubstr("the device was lost"));
    runtime_.reset();
    EXPECT_TRUE(script.closed_device);
  }
}

TEST_F(VulkanDriver, EnablesThePortabilitySubsetWhereItIsOffered) {
  for (const bool is_offered : {true, false}) {
    script.is_portability_driver = is_offered;
    open();
    EXPECT_EQ(script.enabled_subset, is_offered);
  }
}

// In a process of its own, as it hides the drivers.
TEST(VulkanLoader, KeepsItsDriversForLaterContexts) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto open_twice = [] {
    const std::string first = Context().device("vulkan").info().name;
    for (const char* const list : {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"})
      setenv(list, "/dev/null", 1);
    std::_Exit(Context().device("vulkan").info().name == first ? 0 : 1);
  };
  EXPECT_EXIT(open_twice(), ::testing::ExitedWithCode(0), "");
}

// The types chosen for tensors, uploads and downloads.
std::vector<std::uint32_t> memory_types_among(const std::vector<VkMemoryPropertyFlags>& offered,
                                              bool has_own_memory) {
  vulkan::Physical physical;
  physical.has_own_memory = has_own_memory;
  std::vector<std::uint32_t> allowed;
  for (const VkMemoryPropertyFlags flags : offered) {
    physical.memory.memoryTypes[allowed.size()].propertyFlags = flags;
    allowed.push_back(static_cast<std::uint32_t>(allowed.size()));
  }
  std::vector<std::uint32_t> chosen;
  for (const auto memory : {hal::Memory::device, hal::Memory::upload, hal::Memory::download})
    chosen.push_back(vulkan::choose_memory_type(physical, allowed, memory));
  return chosen;
}

TEST(VulkanMemory, StagesInTheHostsMemoryWhateverTheDriversOrder) {
  using ::testing::ElementsAre;
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags kMapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  constexpr VkMemoryPropertyFlags kCached = kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  EXPECT_THAT(memory_types_among({0, kLocal, kMapped, kCached, kLocal | kMapped}, true),
              ElementsAre(1, 2, 3));
  EXPECT_THAT(memory_types_among({kLocal, kLocal | kMapped, kCached}, true), ElementsAre(0, 2, 2));
  EXPECT_THAT(memory_types_among({kLocal, kLocal | kMapped, kMapped, kLocal | kCached}, false),
              ElementsAre(0, 1, 3));
  EXPECT_THROW(memory_types_among({kLocal}, true), DeviceError);
}

TEST(VulkanMemory, ReadsFromCachedMemoryEvenIfItIsNotCoherent) {
  constexpr VkMemoryPropertyFlags kSeen =
      VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
  EXPECT_THAT(memory_types_among({kSeen | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                                  kSeen | VK_MEMORY_PROPERTY_HOST_CACHED_BIT},
                                 false),
              ::testing::ElementsAre(0, 0, 1));
}

TEST(VulkanQueues, CopiesGetAFamilyThatMayAlsoBeProtected) {
  const VkQueueFamilyProperties families[] = {
      {VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, 1, 36, {}},
      {VK_QUEUE_TRANSFER_BIT | VK_QUEUE_PROTECTED_BIT, 1, 36, {}}};
  const vulkan::QueuePlace compute = engaged(vulkan::find_compute_queue(families));
  EXPECT_EQ(vulkan::add_copy_queues(compute, families, true).back().family, 1);
}

}  // namespace
}  // namespace sporkle::testing
