#include "core/host_recycler.hpp"

#include <algorithm>
#include <utility>

#include "core/math.hpp"
#include "core/size_class.hpp"
#include "os/memory.hpp"

namespace sporkle::detail {
namespace {

constexpr std::size_t kSmallest = 128 * kKiB;  // malloc reuses what is smaller.
constexpr std::size_t kMostBlocks = 4;

}  // namespace

HostRecycler::HostRecycler() : max_bytes_(std::min(physical_memory_bytes() / 32, 1024 * kMiB)) {
  idle_.reserve(kMostBlocks);
}

HostRecycler::Block HostRecycler::take(std::size_t bytes) {
  if (bytes < kSmallest || bytes > max_bytes_) return {allocate_host(bytes), bytes};
  std::size_t size = size_class(bytes);
  {
    const std::scoped_lock lock(mutex_);
    const auto fits = [&](const Block& block) { return serves(block.bytes, size); };
    if (const auto found = std::ranges::find_if(idle_, fits); found != idle_.end()) {
      Block block = std::move(*found);
      idle_.erase(found);
      return block;
    }
    // The new block can do the work of these.
    if (std::erase_if(idle_, [&](const Block& block) { return serves(size, block.bytes); }) > 0)
      size = std::min(grown_size(size), std::max(size, max_bytes_));
  }
  return {allocate_host(size), size};
}

void HostRecycler::give_back(Block block) noexcept {
  if (block.bytes < kSmallest || block.bytes > max_bytes_) return;
  const std::unique_lock lock(mutex_,
                              std::try_to_lock);  // A fork may have left it locked for good.
  if (!lock) return;
  std::size_t bytes = block.bytes;
  for (const Block& idle : idle_) bytes += idle.bytes;
  while (idle_.size() == kMostBlocks || bytes > max_bytes_) {
    bytes -= idle_.front().bytes;
    idle_.erase(idle_.begin());
  }
  idle_.push_back(std::move(block));
}

void HostRecycler::trim() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
  os::trim_heap();
}

}  // namespace sporkle::detail
