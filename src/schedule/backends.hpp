#pragma once

#include <vector>

#include "device/backend.hpp"

namespace sporkle::schedule {

/// The CPU, then the GPU backends in order of preference. One that is switched off, in the build or
/// in `options`, is still listed, and says so when asked for its devices.
std::vector<hal::Backend> all_backends(const hal::Options& options);

/// For any Vulkan device. Throws InputError if the build has no Vulkan.
std::string portable_spirv(const hal::GlslSource& source);

}  // namespace sporkle::schedule
