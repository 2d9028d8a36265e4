#pragma once

#include <future>
#include <string>

#include "device/disk_cache.hpp"
#include "device/source.hpp"

namespace sporkle::vulkan {

/// Compiles the source's text for Vulkan 1.1, to bytes. An error has the compiler's messages.
std::string compile_to_spirv(const std::string& glsl, const hal::GlslSource& source);

/// A process's first compilation spends over 0.1 s on glslang's tables. If the cache is empty, and
/// so one is sure to come, this gets that done on a thread of its own.
std::future<void> warm_up_compiler(hal::DiskCache& cache);

/// The same text, with its macros expanded.
std::string preprocess(const std::string& glsl, const hal::GlslSource& source);

bool compiler_has_cooperative_matrices();

}  // namespace sporkle::vulkan
