// One launch, in either format.
#pragma once

#include <array>
#include <cstdint>

#include "backends/amd/code_object.hpp"
#include "backends/amd/scratch.hpp"
#include "device/source.hpp"

namespace sporkle::amd {

/// What every kernel takes; see amd_prelude.inc.
struct Arguments {
  std::array<Address, hal::baseline::kBuffers> buffers{};
  std::uint32_t first_group = 0;
  std::uint32_t argument = 0;
  hal::Parameters parameters{};
};

/// A code object in the GPU's memory.
struct LoadedKernel {
  Address descriptor_address;
  Descriptor descriptor;
  std::uint32_t threads;
};

/// The launch after it starts once it has finished, and sees what it wrote.
void launch_by_pm4(Words& out, const LoadedKernel& kernel, Address arguments, std::uint32_t groups,
                   const Scratch& scratch);
void launch_by_aql(Words& out, const LoadedKernel& kernel, Address arguments, std::uint32_t groups);

}  // namespace sporkle::amd
