#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sporkle::vulkan {

/// Compiles a compute shader for Vulkan 1.1. Throws InternalError with the compiler's messages.
std::vector<std::uint32_t> compile_to_spirv(const std::string& glsl, std::string_view name);

bool compiler_has_cooperative_matrices();

}  // namespace sporkle::vulkan
