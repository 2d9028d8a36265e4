#include "backends/vulkan/backend.hpp"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/arithmetic.hpp"
#include "backends/vulkan/buffer_merging.hpp"
#include "backends/vulkan/device.hpp"
#include "backends/vulkan/matrix_units.hpp"
#include "backends/vulkan/program.hpp"
#include "backends/vulkan/registers.hpp"
#include "backends/vulkan/spirv.hpp"
#include "core/error.hpp"
#include "core/shared_library.hpp"

namespace sporkle::vulkan {
namespace {

DeviceKind kind_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
      return DeviceKind::discrete_gpu;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
      return DeviceKind::integrated_gpu;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
      return DeviceKind::software;
    default:
      return DeviceKind::gpu;
  }
}

// Works out, step by step, what one physical device is and what to use of it.
class Survey {
 public:
  Survey(const std::shared_ptr<const Instance>& instance, VkPhysicalDevice handle)
      : instance_(*instance) {
    physical_.offered_extensions = enumerate<VkExtensionProperties>(
        instance->vkEnumerateDeviceExtensionProperties, handle, nullptr);
    physical_.instance = instance;
    physical_.handle = handle;
    instance_.vkGetPhysicalDeviceProperties(handle, &properties_);
    instance_.vkGetPhysicalDeviceMemoryProperties(handle, &physical_.memory);
    physical_.version = std::min(properties_.apiVersion, instance_.version);
    physical_.max_allocations = properties_.limits.maxMemoryAllocationCount;
  }

  hal::Adapter adapter(const hal::Options& options) {
    hal::Adapter adapter;
    DeviceInfo& info = adapter.info;
    info.name = properties_.deviceName;
    info.kind = kind_of(properties_.deviceType);
    info.memory_bytes = local_memory_bytes();
    info.driver = driver();
    if (!use_timeline_semaphores()) {
      info.unusable_reason = "Sporkle needs Vulkan 1.2, or 1.1 with timeline semaphores";
    } else if (!choose_queues(options, info)) {
      info.unusable_reason = "it has no compute queue";
    } else {
      choose_binding(options, info);
      adapter.capabilities = hal::gpu_capabilities(limits(), options, info);
      choose_features(adapter.capabilities.max_threads, options, info);
      adapter.capabilities.descriptors = static_cast<int>(physical_.descriptors);
      adapter.capabilities.max_descriptor_bytes = physical_.max_descriptor_bytes;
      if (largest_tensor_bytes() > adapter.capabilities.max_buffer_bytes)
        adapter.capabilities.max_tensor_bytes = largest_tensor_bytes();
      physical_.float64 = adapter.capabilities.float64;
      physical_.int64 = adapter.capabilities.int64;
      adapter.capabilities.float16_storage = physical_.float16_storage;
      adapter.capabilities.matrix_units = physical_.matrix_units;
      adapter.capabilities.arithmetic = physical_.arithmetic;
      adapter.capabilities.unified_memory = physical_.unified_memory;
      adapter.capabilities.copy_queues = physical_.queues.back() != physical_.queues.front();
      adapter.capabilities.has_timestamps = physical_.queues.front().timestamp_bits > 0;
      adapter.capabilities.reports_spills = physical_.has_statistics =
          physical_.has_extension(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
      adapter.card = card();
      physical_.cache = options.cache;
      physical_.pipeline_key =
          fmt::format("{:x} {:x} {:x} {:02x}", properties_.vendorID, properties_.deviceID,
                      properties_.driverVersion, fmt::join(properties_.pipelineCacheUUID, ""));
      adapter.open = [physical = physical_] {
        [[maybe_unused]] const std::future<void> warming = warm_up_compiler(*physical.cache);
        return open_device(physical);
      };
      adapter.has_compiled = [physical = physical_](const hal::GlslSource& source) {
        return Program::is_cached(
            physical, merges_buffers(physical) ? merge_buffers(physical, source).source : source);
      };
    }
    return adapter;
  }

 private:
  // For the extensions that became part of Vulkan 1.2.
  [[nodiscard]] bool offers(std::string_view extension) const {
    return physical_.version >= VK_API_VERSION_1_2 ||
           (physical_.version >= VK_API_VERSION_1_1 && physical_.has_extension(extension));
  }

  void enable(const char* extension) {
    if (physical_.version < VK_API_VERSION_1_2) physical_.extensions.push_back(extension);
  }

  [[nodiscard]] std::string driver() const {
    std::string text = fmt::format("Vulkan {}.{}", VK_API_VERSION_MAJOR(properties_.apiVersion),
                                   VK_API_VERSION_MINOR(properties_.apiVersion));
    if (!offers(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) {
      return fmt::format("{}, driver {:#x}", text, properties_.driverVersion);
    }
    const auto driver = physical_.properties<VkPhysicalDeviceDriverProperties>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
    return fmt::format("{}, {} {}", text, driver.driverName, driver.driverInfo);
  }

  [[nodiscard]] std::string card() const {
    const auto id = physical_.properties<VkPhysicalDeviceIDProperties>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
    return fmt::format("{:02x}", fmt::join(id.deviceUUID, ""));
  }

  [[nodiscard]] std::uint64_t local_memory_bytes() const {
    std::uint64_t bytes = 0;
    const VkPhysicalDeviceMemoryProperties& memory = physical_.memory;
    for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
      if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) bytes = std::max(bytes, heap.size);
    }
    return bytes;
  }

  [[nodiscard]] std::uint32_t cores() const {
    if (physical_.has_extension(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
      return physical_
          .properties<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
              VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV)
          .shaderSMCount;
    }
    if (physical_.has_extension(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) {
      // Two of AMD's 64-lane compute units make one core of the model's size.
      return physical_
                 .properties<VkPhysicalDeviceShaderCoreProperties2AMD>(
                     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD)
                 .activeComputeUnitCount /
             2;
    }
    return 0;
  }

  [[nodiscard]] VkDeviceSize promised_allocation_bytes() const {
    return physical_
        .properties<VkPhysicalDeviceMaintenance3Properties>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES)
        .maxMemoryAllocationSize;
  }

  // A driver may refuse an allocation that is larger than it promised, and must then say so.
  // NVIDIA's promises only 4 GiB.
  [[nodiscard]] std::size_t largest_tensor_bytes() const {
    VkDeviceSize bytes = promised_allocation_bytes();
    if (physical_.has_extension(VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) {
      const VkDeviceSize stated =
          physical_
              .properties<VkPhysicalDeviceMaintenance4Properties>(
                  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES)
              .maxBufferSize;
      bytes = stated > UINT32_MAX ? stated : std::min(bytes, stated);
    }
    if (!physical_.buffer_addresses)
      bytes = std::min<VkDeviceSize>(bytes, physical_.max_descriptor_bytes);
    return std::min(bytes, local_memory_bytes()) / hal::kBufferGrain * hal::kBufferGrain;
  }

  [[nodiscard]] hal::GpuLimits limits() const {
    const VkPhysicalDeviceLimits& limits = properties_.limits;
    auto basic = blank<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
    instance_.vkGetPhysicalDeviceFeatures2(physical_.handle, &basic);
    return {
        .buffers = limits.maxPerStageDescriptorStorageBuffers,
        .threads =
            std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
        .groups = limits.maxComputeWorkGroupCount[0],
        .shared_memory_bytes = limits.maxComputeSharedMemorySize,
        .buffer_bytes = std::min<VkDeviceSize>(largest_tensor_bytes(), promised_allocation_bytes()),
        .cores = static_cast<int>(cores()),
        .float64 = basic.features.shaderFloat64 == VK_TRUE,
        .int64 = basic.features.shaderInt64 == VK_TRUE,
        .thread_registers = thread_registers(physical_)};
  }

  bool use_timeline_semaphores() {
    if (!offers(VK_KHR_TIMELINE_SEMAPHORE_EXTENSION_NAME)) return false;
    enable(VK_KHR_TIMELINE_SEMAPHORE_EXTENSION_NAME);
    return physical_
               .features<VkPhysicalDeviceTimelineSemaphoreFeatures>(
                   VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES)
               .timelineSemaphore == VK_TRUE;
  }

  bool choose_queues(const hal::Options& options, DeviceInfo& info) {
    const auto families = enumerate<VkQueueFamilyProperties>(
        instance_.vkGetPhysicalDeviceQueueFamilyProperties, physical_.handle);
    const std::optional<QueuePlace> compute = find_compute_queue(families);
    if (!compute) return false;
    physical_.host_resets_queries = physical_.version >= VK_API_VERSION_1_2;
    physical_.timestamp_seconds = properties_.limits.timestampPeriod * 1e-9;
    const QueuePlaces shared{*compute, *compute, *compute};
    const QueuePlaces apart = add_copy_queues(*compute, families, physical_.host_resets_queries);
    physical_.queues =
        options.use(hal::Feature::copy_queues, apart != shared, info) ? apart : shared;
    return true;
  }

  void choose_binding(const hal::Options& options, DeviceInfo& info) {
    const bool buffer_addresses =
        physical_.version >= VK_API_VERSION_1_2 &&
        physical_
                .features<VkPhysicalDeviceBufferDeviceAddressFeatures>(
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES)
                .bufferDeviceAddress == VK_TRUE;
    physical_.buffer_addresses =
        options.use(hal::Feature::buffer_addresses, buffer_addresses, info);

    const VkPhysicalDeviceLimits& limits = properties_.limits;
    physical_.descriptors = std::min<std::uint32_t>(
        limits.maxPerStageDescriptorStorageBuffers,
        options.disabled.contains(hal::Feature::extended_limits) ? hal::baseline::kDescriptors
                                                                 : hal::baseline::kBuffers);
    physical_.max_descriptor_bytes =
        limits.maxStorageBufferRange / hal::kBufferGrain * hal::kBufferGrain;
  }

  void choose_features(std::int64_t max_threads, const hal::Options& options, DeviceInfo& info) {
    const bool float16_storage = physical_
                                     .features<VkPhysicalDevice16BitStorageFeatures>(
                                         VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES)
                                     .storageBuffer16BitAccess == VK_TRUE;
    physical_.float16_storage = options.use(hal::Feature::float16_storage, float16_storage, info);

    VkPhysicalDeviceFloatControlsProperties controls{};
    if (offers(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) {
      controls = physical_.properties<VkPhysicalDeviceFloatControlsProperties>(
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES);
    }
    physical_.preserve_nan =
        options.use(hal::Feature::float_controls,
                    controls.shaderSignedZeroInfNanPreserveFloat32 == VK_TRUE, info);
    physical_.rounds_to_float16 =
        physical_.preserve_nan &&
        controls.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL &&
        controls.denormBehaviorIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL &&
        (controls.shaderRoundingModeRTEFloat16 & controls.shaderDenormPreserveFloat16 &
         controls.shaderSignedZeroInfNanPreserveFloat16) == VK_TRUE;
    if (physical_.preserve_nan) enable(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);

    const std::optional<hal::MatrixUnits> units = find_matrix_units(physical_);
    const bool has_room = max_threads >= hal::kUsualThreads && !merges_buffers(physical_);
    if (options.use(hal::Feature::matrix_units, units && has_room, info))
      physical_.matrix_units = units;

    physical_.is_software = info.kind == DeviceKind::software;
    physical_.arithmetic = find_arithmetic(physical_, options, info);
    constexpr std::uint32_t kNvidia = 0x10DE;
    physical_.fuses_fma = properties_.vendorID == kNvidia;
    physical_.has_own_memory = info.kind == DeviceKind::discrete_gpu;
    physical_.device_memory = options.use(hal::Feature::device_memory, true, info);
    physical_.unified_memory =
        options.use(hal::Feature::unified_memory,
                    physical_.is_software || info.kind == DeviceKind::integrated_gpu, info);
  }

  const Instance& instance_;
  VkPhysicalDeviceProperties properties_{};
  Physical physical_;
};

// One instance serves the process, and is never destroyed. The loader unloads the drivers with the
// last one, and NVIDIA's fails to load again after some thirty times.
std::vector<hal::Adapter> discover(const hal::Options& options) {
  SharedLibrary::require_usable();
  static const auto* const instance = new std::shared_ptr(std::make_shared<const Instance>());
  return adapters_of(*instance, options);
}

std::vector<std::string> notes() {
  if (compiler_has_cooperative_matrices()) return {};
  return {
      "matrix units are off: this build's shader compiler is too old for "
      "GL_KHR_cooperative_matrix. Build with a conda client on PATH to get a newer one."};
}

}  // namespace

std::vector<hal::Adapter> adapters_of(const std::shared_ptr<const Instance>& instance,
                                      const hal::Options& options) {
  std::vector<hal::Adapter> adapters;
  for (VkPhysicalDevice handle :
       enumerate<VkPhysicalDevice>(instance->vkEnumeratePhysicalDevices, instance->handle)) {
    adapters.push_back(Survey(instance, handle).adapter(options));
  }
  if (adapters.empty()) fail<DeviceError>("the installed Vulkan drivers found no device");
  return adapters;
}

hal::Backend backend() {
  return {.name = "vulkan",
          .discover = discover,
          .remedy =
              "install the Vulkan loader (libvulkan1) and your GPU's driver: mesa-vulkan-drivers "
              "for AMD and Intel, or NVIDIA's own",
          .notes = notes};
}

}  // namespace sporkle::vulkan
