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
  HostRecycler();

  HostMemory take(std::size_t bytes);
  void give_back(HostMemory memory, std::size_t bytes) noexcept;

 private:
  struct Block {
    HostMemory memory;
    std::size_t bytes;
  };

  std::size_t max_bytes_;
  std::mutex mutex_;
  std::vector<Block> idle_;  // The oldest comes first.
  std::size_t idle_bytes_ = 0;
};

}  // namespace sporkle::detail
