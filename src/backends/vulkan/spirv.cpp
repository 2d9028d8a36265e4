#include "backends/vulkan/spirv.hpp"

#include <shaderc/shaderc.hpp>

#include "core/error.hpp"

namespace sporkle::vulkan {
namespace {

// One serves every thread, and is never destroyed. glslang drops its tables of GLSL's built-ins
// with the last compiler, and parsing them again takes far longer than compiling a kernel.
const shaderc::Compiler& compiler() {
  static const auto* const compiler = new shaderc::Compiler;
  return *compiler;
}

// Unoptimised: every driver optimises again, so SPIRV-Tools' passes would only delay the first run.
shaderc::CompileOptions compile_options() {
  shaderc::CompileOptions options;
  options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_1);
  return options;
}

shaderc::SpvCompilationResult compile(const std::string& glsl, std::string_view name) {
  return compiler().CompileGlslToSpv(glsl, shaderc_compute_shader, std::string(name).c_str(),
                                     compile_options());
}

}  // namespace

std::string compile_to_spirv(const std::string& glsl, const hal::GlslSource& source) {
  const std::string_view name = source.shader->name;
  const shaderc::SpvCompilationResult result = compile(glsl, name);
  if (result.GetCompilationStatus() != shaderc_compilation_status_success) {
    if (source.is_whole) fail("the shader does not compile:\n{}", result.GetErrorMessage());
    if (source.uses_matrix_units) {  // The compiler may be older than the headers.
      fail<DeviceError>("this build's shader compiler cannot compile the kernel {}:\n{}", name,
                        result.GetErrorMessage());
    }
    fail<InternalError>("the kernel {} does not compile:\n{}", name, result.GetErrorMessage());
  }
  return {reinterpret_cast<const char*>(result.begin()),
          reinterpret_cast<const char*>(result.end())};
}

std::future<void> warm_up_compiler(hal::DiskCache& cache) {
  constexpr auto kSection = hal::DiskCache::Section::spirv;
  constexpr const char* kEmpty = "#version 450\nvoid main() {}\n";
  if (cache.load(kSection, kEmpty)) return {};
  return std::async(std::launch::async, [&cache] {
    compile(kEmpty, "empty");
    cache.store(kSection, kEmpty, "compiled");
  });
}

std::string preprocess(const std::string& glsl, const hal::GlslSource& source) {
  const std::string name(source.shader->name);
  const shaderc::PreprocessedSourceCompilationResult result =
      compiler().PreprocessGlsl(glsl, shaderc_compute_shader, name.c_str(), compile_options());
  if (result.GetCompilationStatus() != shaderc_compilation_status_success)
    fail<InternalError>("the kernel {} does not compile:\n{}", name, result.GetErrorMessage());
  return {result.begin(), result.end()};
}

bool compiler_has_cooperative_matrices() {
  const char* const probe =
      "#version 450\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n";
  return compile(probe, "probe").GetCompilationStatus() == shaderc_compilation_status_success;
}

}  // namespace sporkle::vulkan
