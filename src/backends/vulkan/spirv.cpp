#include "backends/vulkan/spirv.hpp"

#include <shaderc/shaderc.hpp>

#include "core/error.hpp"

namespace sporkle::vulkan {
namespace {

// Unoptimised: every driver optimises again, so SPIRV-Tools' passes would only delay the first run.
shaderc::SpvCompilationResult compile(const std::string& glsl, std::string_view name) {
  shaderc::CompileOptions options;
  options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_1);
  return shaderc::Compiler().CompileGlslToSpv(glsl, shaderc_compute_shader,
                                              std::string(name).c_str(), options);
}

}  // namespace

std::string compile_to_spirv(const std::string& glsl, std::string_view name) {
  const shaderc::SpvCompilationResult result = compile(glsl, name);
  if (result.GetCompilationStatus() != shaderc_compilation_status_success) {
    fail<InternalError>("the kernel {} does not compile:\n{}", name, result.GetErrorMessage());
  }
  return {reinterpret_cast<const char*>(result.begin()),
          reinterpret_cast<const char*>(result.end())};
}

bool compiler_has_cooperative_matrices() {
  const char* const probe =
      "#version 450\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n";
  return compile(probe, "probe").GetCompilationStatus() == shaderc_compilation_status_success;
}

}  // namespace sporkle::vulkan
