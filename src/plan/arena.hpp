// The plans of one executable differ in their sizes, and only one runs at a time. So they share the
// memory for their activations and scratch, which then costs what the largest of them needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/pinned.hpp"
#include "device/runtime.hpp"

namespace sporkle::plan {

/// Working memory on one device, in blocks that grow to the largest need. It keeps nothing between
/// runs, and is given up when memory runs out. Thread-safe: a run is one hal::Replay, which no
/// other work on the device interrupts.
class Arena : Pinned {
 public:
  /// The arena's buffers at one time. They stay valid for whoever holds this.
  struct Blocks {
    std::vector<std::shared_ptr<const hal::Buffer>> buffers;  ///< Null if nobody has needed it.
    std::uint64_t generation = 0;                             ///< Differs whenever the buffers do.
  };

  explicit Arena(hal::Runtime& runtime, hal::Lifetime lifetime = hal::Lifetime::lasting);
  /// A lasting arena goes with its executable, so it also frees what that left in the pool.
  ~Arena();

  /// Returns blocks of at least these sizes, which are by slot from kScratch on. It allocates only
  /// if it has to grow.
  std::shared_ptr<const Blocks> reserve(std::span<const std::size_t> bytes);

 private:
  std::shared_ptr<const Blocks> current();
  std::shared_ptr<const Blocks> replace(std::shared_ptr<const Blocks> blocks);
  hal::Lease allocate(std::size_t block, std::size_t bytes, bool is_growing);

  hal::Runtime& runtime_;
  hal::Lifetime lifetime_;
  std::mutex growing_;
  std::uint64_t generations_ = 0;
  std::mutex mutex_;  // For the pointer alone, so that it can be taken when memory runs out.
  std::shared_ptr<const Blocks> blocks_;
  hal::Reclaimer reclaimer_;
};

}  // namespace sporkle::plan
