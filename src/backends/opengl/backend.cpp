#include "backends/opengl/backend.hpp"

#include <algorithm>
#include <set>
#include <string>

#include "backends/opengl/context.hpp"
#include "backends/opengl/device.hpp"
#include "backends/opengl/program.hpp"
#include "core/error.hpp"

namespace sporkle::opengl {
namespace {

// From vendors' extensions, which not every glcorearb.h has.
constexpr GLenum kDedicatedKibibytes = 0x9047;  // GL_NVX_gpu_memory_info
constexpr GLenum kMultiprocessors = 0x933B;     // GL_NV_shader_thread_group

std::string text_of(const void* text) {
  return text != nullptr ? static_cast<const char*>(text) : "";
}

std::int64_t integer(const Api& gl, GLenum name) {
  GLint64 value = 0;
  gl.glGetInteger64v(name, &value);
  return value;
}

std::int64_t along_x(const Api& gl, GLenum name) {
  GLint value = 0;
  gl.glGetIntegeri_v(name, 0, &value);
  return value;
}

std::set<std::string> extensions_of(const Api& gl) {
  std::set<std::string> extensions;
  for (auto index = static_cast<GLuint>(integer(gl, GL_NUM_EXTENSIONS)); index-- > 0;) {
    extensions.insert(text_of(gl.glGetStringi(GL_EXTENSIONS, index)));
  }
  return extensions;
}

// The name counts too: Mesa falls back to software on a card that it has no driver for, and can
// run OpenGL on a software Vulkan.
bool is_software(const Api& egl, EGLDeviceEXT device, const std::string& renderer) {
  const std::string text = renderer + text_of(egl.eglQueryDeviceStringEXT(device, EGL_EXTENSIONS));
  return std::ranges::any_of(
      std::array{"EGL_MESA_device_software", "llvmpipe", "softpipe", "SwiftShader"},
      [&](const char* mark) { return text.find(mark) != std::string::npos; });
}

hal::GpuLimits limits_of(const Api& gl, const std::set<std::string>& extensions) {
  const bool counts_cores = extensions.contains("GL_NV_shader_thread_group");
  return {.buffers = integer(gl, GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
          .threads = std::min(integer(gl, GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
                              along_x(gl, GL_MAX_COMPUTE_WORK_GROUP_SIZE)),
          .groups = along_x(gl, GL_MAX_COMPUTE_WORK_GROUP_COUNT),
          .shared_memory_bytes =
              static_cast<std::size_t>(integer(gl, GL_MAX_COMPUTE_SHARED_MEMORY_SIZE)),
          .buffer_bytes = static_cast<std::size_t>(integer(gl, GL_MAX_SHADER_STORAGE_BLOCK_SIZE)),
          .cores = counts_cores ? static_cast<int>(integer(gl, kMultiprocessors)) : 0,
          .float64 = true,
          .int64 = extensions.contains("GL_ARB_gpu_shader_int64"),
          .thread_registers = counts_cores ? hal::kNvidiaThreadRegisters : 0};
}

// Intel's driver stamps the time in another batch than the one that runs kernels.
unsigned clock_bits_of(const Api& gl) {
  GLint bits = 0;
  gl.glGetQueryiv(GL_TIMESTAMP, GL_QUERY_COUNTER_BITS, &bits);
  return text_of(gl.glGetString(GL_VENDOR)).starts_with("Intel") ? 0 : static_cast<unsigned>(bits);
}

// OpenGL cannot ask for full subgroups, and Intel's compiler chooses a size for each kernel.
std::int64_t subgroup_threads_of(const Api& gl, const std::set<std::string>& extensions) {
  constexpr GLenum kSize = 0x9532;  // GL_KHR_shader_subgroup
  constexpr GLenum kOperations = 0x9534;
  constexpr std::int64_t kBasicArithmeticAndShuffle = 0x15;
  const bool is_usable =
      extensions.contains("GL_KHR_shader_subgroup") &&
      text_of(gl.glGetString(GL_RENDERER)).find("Intel") == std::string::npos &&
      (integer(gl, kOperations) & kBasicArithmeticAndShuffle) == kBasicArithmeticAndShuffle;
  return is_usable ? integer(gl, kSize) : 0;
}

// OpenGL says nothing about a device until it has a context there.
hal::Adapter survey(const std::shared_ptr<const Api>& api, EGLDeviceEXT device,
                    const hal::Options& options) {
  hal::Adapter adapter;
  DeviceInfo& info = adapter.info;
  info.name = "EGL device";
  info.kind = DeviceKind::gpu;
  try {
    Context(api, device).call([&](const Api& gl) {
      const std::set<std::string> extensions = extensions_of(gl);
      info.name = text_of(gl.glGetString(GL_RENDERER));
      info.driver = "OpenGL " + text_of(gl.glGetString(GL_VERSION));
      if (is_software(gl, device, info.name)) info.kind = DeviceKind::software;
      if (info.kind != DeviceKind::software && extensions.contains("GL_NVX_gpu_memory_info")) {
        info.memory_bytes = static_cast<std::uint64_t>(integer(gl, kDedicatedKibibytes)) * kKiB;
      }
      adapter.capabilities = hal::gpu_capabilities(limits_of(gl, extensions), options, info);
      const unsigned clock_bits = clock_bits_of(gl);
      adapter.capabilities.has_timestamps =
          options.use(hal::Feature::timer_queries, clock_bits > 0, info);
      if (const std::int64_t threads = subgroup_threads_of(gl, extensions);
          options.use(hal::Feature::subgroups, threads > 1, info))
        adapter.capabilities.arithmetic.subgroup_threads = threads;
      const Physical physical{
          .api = api,
          .handle = device,
          .clock_bits = adapter.capabilities.has_timestamps ? clock_bits : 0,
          .persistent_mapping = options.use(hal::Feature::persistent_mapping,
                                            extensions.contains("GL_ARB_buffer_storage"), info),
          .device_memory = options.use(hal::Feature::device_memory, true, info),
          .reports_memory = info.memory_bytes > 0,
          .compiles_in_background = extensions.contains("GL_ARB_parallel_shader_compile"),
          .arithmetic = adapter.capabilities.arithmetic,
          .cache = options.cache,
          .program_key = info.name + "; " + info.driver};
      adapter.open = [physical] { return open_device(physical); };
      adapter.has_compiled = [physical](const hal::GlslSource& source) {
        return Program::is_cached(physical, source);
      };
    });
  } catch (const DeviceError& error) {
    info.unusable_reason = error.what();
  }
  return adapter;
}

std::vector<hal::Adapter> discover(const hal::Options& options) {
  const auto api = std::make_shared<const Api>();
  std::vector<hal::Adapter> adapters;
  for (EGLDeviceEXT device : api->devices()) adapters.push_back(survey(api, device, options));
  if (adapters.empty()) fail<DeviceError>("the installed EGL drivers found no device");
  return adapters;
}

}  // namespace

hal::Backend backend() {
  return {.name = "opengl",
          .discover = discover,
          .remedy =
              "install EGL (libegl1) and your GPU's driver: libegl-mesa0 for AMD and Intel, or "
              "NVIDIA's own"};
}

}  // namespace sporkle::opengl
