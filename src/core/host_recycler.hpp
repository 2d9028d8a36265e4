// The system hands out a large block as pages that fault when first touched, which takes longer
// than copying a result into them. So the last few large outputs that were dropped are used again.
#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

#include "core/host_memory.hpp"
#include "core/pinned.hpp"

namespace sporkle::detail {

/// Thread-safe.
class HostRecycler : Pinned {
 public:
  struct Block {
    HostMemory memory;  ///< From allocate_host.
    std::size_t bytes;
  };

  HostRecycler();

  /// The block has at least `bytes`.
  Block take(std::size_t bytes);
  void give_back(Block block) noexcept;
  /// Frees the idle blocks.
  void trim();

 private:
  std::size_t max_bytes_;
  std::mutex mutex_;
  std::vector<Block> idle_;  // The oldest comes first.
};

}  // namespace sporkle::detail
