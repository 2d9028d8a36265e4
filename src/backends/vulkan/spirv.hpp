#pragma once

#include <string>

#include "device/source.hpp"

namespace sporkle::vulkan {

/// Compiles the source's text for Vulkan 1.1, to bytes. An error has the compiler's messages.
std::string compile_to_spirv(const std::string& glsl, const hal::GlslSource& source);

bool compiler_has_cooperative_matrices();

}  // namespace sporkle::vulkan
