// A kernel may have eight buffers, and a device with no addresses may bind as few as four. There a
// kernel's buffers are numbered afresh, and those that are too many are merged into one: they are
// copied into it before the launch and, if they are written, back afterwards.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "backends/vulkan/device.hpp"
#include "backends/vulkan/memory.hpp"

namespace sporkle::vulkan {

/// Where a kernel's slots go.
struct Merging {
  std::vector<std::size_t> bound;   ///< By descriptor.
  std::vector<std::size_t> merged;  ///< These share the descriptor after those.
};

/// A kernel that keeps to the device's descriptors, as a whole shader.
struct MergedSource {
  hal::GlslSource source;
  Merging merging;
  hal::Slots read_only;  ///< By descriptor.
};

[[nodiscard]] bool merges_buffers(const Physical& physical);
MergedSource merge_buffers(const Physical& physical, const hal::GlslSource& source);

/// A program of a device that needs merging, unless it is a user's whole shader.
struct MergedProgram final : hal::Program {
  MergedProgram(std::unique_ptr<hal::Program> compiled, const MergedSource& source);

  std::unique_ptr<hal::Program> inner;
  Merging merging;
};

/// Turns launches of merged programs into commands that the device can record. Thread-safe.
class BufferMerger : Pinned {
 public:
  struct Commands {
    std::vector<hal::Command> list;
    std::shared_ptr<const hal::Buffer> room;  ///< For the merged buffers.
  };

  BufferMerger(const Physical& physical, Allocator& allocator)
      : physical_(physical), allocator_(allocator) {}

  /// Throws OutOfMemoryError if one descriptor cannot hold what a launch merges.
  Commands expand(std::span<const hal::Command> commands);

 private:
  std::shared_ptr<const hal::Buffer> room_for(std::size_t bytes);

  const Physical& physical_;
  Allocator& allocator_;
  std::mutex mutex_;
  std::weak_ptr<const hal::Buffer> room_;  // Recordings share it, since their queue runs in order.
};

}  // namespace sporkle::vulkan
