#include "core/host_recycler.hpp"

#include <algorithm>

#include "core/math.hpp"

namespace sporkle::detail {
namespace {

constexpr std::size_t kSmallest = 128 * kKiB;  // malloc reuses what is smaller.
constexpr std::size_t kMostBlocks = 4;

}  // namespace

HostRecycler::HostRecycler() : max_bytes_(std::min(physical_memory_bytes() / 32, 1024 * kMiB)) {
  idle_.reserve(kMostBlocks);
}

HostMemory HostRecycler::take(std::size_t bytes) {
  if (bytes >= kSmallest) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = std::ranges::find(idle_, bytes, &Block::bytes); found != idle_.end()) {
      HostMemory memory = std::move(found->memory);
      idle_.erase(found);
      idle_bytes_ -= bytes;
      return memory;
    }
  }
  return allocate_host(bytes);
}

void HostRecycler::give_back(HostMemory memory, std::size_t bytes) noexcept {
  if (bytes < kSmallest || bytes > max_bytes_) return;
  const std::unique_lock lock(mutex_,
                              std::try_to_lock);  // A fork may have left it locked for good.
  if (!lock) return;
  while (idle_.size() == kMostBlocks || idle_bytes_ + bytes > max_bytes_) {
    idle_bytes_ -= idle_.front().bytes;
    idle_.erase(idle_.begin());
  }
  idle_.push_back({std::move(memory), bytes});
  idle_bytes_ += bytes;
}

}  // namespace sporkle::detail
