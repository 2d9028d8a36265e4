// The kernels that tool/precompile.cpp has turned into C, as the build compiled them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/capabilities.hpp"

namespace sporkle::builtin {

/// As compiler::emit_c describes it. None of these needs scratch memory.
using Precompiled = void (*)(void* const* buffers, std::uint32_t block, std::int64_t group,
                             void* scratch);

/// By its place among host_links() and then host_definitions().
Precompiled precompiled(std::size_t definition, hal::Simd simd);

}  // namespace sporkle::builtin
