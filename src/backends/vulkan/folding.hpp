// A kernel may have eight buffers, and a device with no addresses may bind as few as four. There a
// kernel's buffers are numbered afresh, and those that are too many are folded into one: they are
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
struct Folding {
  std::vector<std::size_t> bound;   ///< By descriptor.
  std::vector<std::size_t> folded;  ///< These share the descriptor after those.
};

/// A kernel that keeps to the device's descriptors, as a whole shader.
struct FoldedSource {
  hal::GlslSource source;
  Folding folding;
  hal::Slots read_only;  ///< By descriptor.
};

[[nodiscard]] bool needs_folding(const Physical& physical);
FoldedSource fold(const Physical& physical, const hal::GlslSource& source);

/// A program of a device that needs folding, unless it is a user's whole shader.
struct FoldedProgram final : hal::Program {
  FoldedProgram(std::unique_ptr<hal::Program> compiled, const FoldedSource& source);

  std::unique_ptr<hal::Program> inner;
  Folding folding;
};

/// Turns launches of folded programs into commands that the device can record. Thread-safe.
class Folder : Pinned {
 public:
  struct Commands {
    std::vector<hal::Command> list;
    std::shared_ptr<const hal::Buffer> room;  ///< For the folded buffers.
  };

  Folder(const Physical& physical, Allocator& allocator)
      : physical_(physical), allocator_(allocator) {}

  /// Throws OutOfMemoryError if one descriptor cannot hold what a launch folds.
  Commands expand(std::span<const hal::Command> commands);

 private:
  std::shared_ptr<const hal::Buffer> room_for(std::size_t bytes);

  const Physical& physical_;
  Allocator& allocator_;
  std::mutex mutex_;
  std::weak_ptr<const hal::Buffer> room_;  // Recordings share it, since their queue runs in order.
};

}  // namespace sporkle::vulkan
