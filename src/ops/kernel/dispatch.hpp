// How a launch's iterations are shared among a device's workgroups, and the block of words that
// tells it so.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/program.hpp"
#include "device/capabilities.hpp"

namespace sporkle::kernel {

namespace ir = compiler::ir;

struct Dispatch {
  std::int64_t span;  ///< Iterations per workgroup.
  std::int64_t groups;
  double predicted_seconds;
};

/// `threads` are a GPU's workgroup's, and `operations` is the value of the launch's estimate.
Dispatch dispatch_of(const ir::Program& program, const ir::Launch& launch,
                     const hal::Capabilities& device, int threads, std::int64_t iterations,
                     double operations);

/// A block is these words, as ir::frame names them, and then each of the launch's inputs.
void begin_block(std::vector<std::uint32_t>& frame, std::int64_t iterations, std::int64_t span,
                 std::int64_t finishes);
void add_input(std::vector<std::uint32_t>& frame, ir::Number value, ir::Type type);

}  // namespace sporkle::kernel
