#include "backends/amd/backend.hpp"

#include <sys/utsname.h>

#include "backends/amd/compiler.hpp"
#include "backends/amd/device.hpp"
#include "backends/amd/scratch.hpp"
#include "backends/amd/trust.hpp"
#include "core/error.hpp"

namespace sporkle::amd {
namespace {

DeviceInfo info_of(const Node& node) {
  utsname system{};
  uname(&system);
  DeviceInfo info;
  info.name = fmt::format("AMD {} ({} compute units)", node.chip(), node.compute_units);
  info.driver = fmt::format("KFD of Linux {}, firmware {}",
                            static_cast<const char*>(system.release), node.firmware_version);
  info.kind = node.is_integrated() ? DeviceKind::integrated_gpu : DeviceKind::discrete_gpu;
  info.memory_bytes = node.memory_bytes;
  return info;
}

hal::GpuLimits limits_of(const Node& node) {
  return {.buffers = hal::baseline::kBuffers,
          .threads = kMostThreads,
          .groups = UINT32_MAX / kMostThreads,  // AQL counts threads.
          .shared_memory_bytes = 64 * kKiB,
          .buffer_bytes = node.memory_bytes > 0 ? node.memory_bytes : SIZE_MAX,
          // Two compute units make one core of the model's size.
          .cores = static_cast<int>(node.compute_units / 2),
          .float64 = true,
          .int64 = true};
}

// Returns the compiler.
std::string require_usable(System& system, const Node& node, const hal::Options& options) {
  if (!node.is_rdna3())
    fail<DeviceError>("this backend drives only RDNA3, and not {}; use Vulkan", node.chip());
  const DeviceFile driver(system, "/dev/kfd");
  const DeviceFile render(system, node.render_path());
  return find_clang(options.amd_compiler, node.chip());
}

}  // namespace

hal::Adapter describe(Driver& driver, const Node& node, const hal::Options& options,
                      Settings& settings) {
  hal::Adapter adapter;
  DeviceInfo& info = adapter.info = info_of(node);
  try {
    settings.clang = require_usable(driver.system(), node, options);
  } catch (const DeviceError& error) {
    info.unusable_reason = error.what();
  }
  settings.format = options.use(hal::Feature::pm4, true, info) ? Format::pm4 : Format::aql;
  settings.copy_queues = options.use(hal::Feature::copy_queues, true, info);
  settings.cache = options.cache;
  settings.dump = options.amd_dump;

  hal::Capabilities& capabilities = adapter.capabilities =
      hal::gpu_capabilities(limits_of(node), options, info);
  capabilities.code = hal::Code::plain_glsl;
  // The probe's kernels are not plain GLSL. RDNA3's typical figures are true ones.
  capabilities.machine.is_unmeasured = false;
  capabilities.machine.slowdown = 1;
  capabilities.copy_queues = settings.copy_queues;
  capabilities.float16_storage = true;
  capabilities.patience_seconds = settings.patience_seconds;

  adapter.open = [&driver, node, settings] { return open_device(driver.attach(node), settings); };
  adapter.has_compiled = [compiler = Compiler(settings.clang, node.chip()),
                          cache = options.cache](const hal::GlslSource& source) {
    return cache->load(hal::DiskCache::Section::native, compiler.key_of(source)).has_value();
  };
  return adapter;
}

hal::Backend backend(Driver& driver, const Settings& settings) {
  return {.name = "amd",
          .discover =
              [&driver, settings](const hal::Options& options) {
                std::vector<hal::Adapter> adapters;
                for (const Node& node : read_topology(driver.system())) {
                  Settings own = settings;
                  adapters.push_back(describe(driver, node, options, own));
                }
                return adapters;
              },
          .remedy = "it needs an RDNA3 card, and Linux's amdgpu with KFD",
          .has_earned_trust =
              [&driver](const hal::Options& options) {
                return has_passed_selftest(driver.system(), options);
              }};
}

}  // namespace sporkle::amd
