#include "tune/write_repeating.hpp"

#include <algorithm>

#include "core/shape.hpp"
#include "plan/pacing.hpp"

namespace sporkle::tuning {

void write_repeating(hal::Runtime& runtime, const hal::Buffer& buffer, const ArrayView& block,
                     std::size_t origin, std::size_t end) {
  runtime.write(buffer, block, block.dtype());
  hal::CommandList commands = runtime.command_list();
  for (std::size_t done = byte_count(block.shape(), block.dtype()); done < end;) {
    const std::size_t bytes = std::min(done - origin, end - done);
    plan::add_copy(commands, {&buffer, origin, &buffer, done, bytes}, runtime);
    done += bytes;
  }
  runtime.start(commands);
}

}  // namespace sporkle::tuning
