#pragma once

#include <string>
#include <string_view>

namespace sporkle::vulkan {

/// Compiles a compute shader for Vulkan 1.1, to bytes. Throws InternalError with the compiler's
/// messages.
std::string compile_to_spirv(const std::string& glsl, std::string_view name);

bool compiler_has_cooperative_matrices();

}  // namespace sporkle::vulkan
