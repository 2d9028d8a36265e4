// Moves data between the host and device memory through two mapped buffers, so that the host fills
// or empties one while the device copies the other. Small uploads have more buffers, so that the
// several that precede one run do not wait for each other.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/lru_cache.hpp"
#include "core/pinned.hpp"
#include "device/buffer_pool.hpp"
#include "device/device.hpp"
#include "device/replay.hpp"
#include "device/timeline.hpp"

namespace sporkle::hal {

class Staging : Pinned {
 public:
  /// Handles the part of a transfer that starts at `offset`, in place in `mapped`. Offsets are
  /// multiples of every element size.
  using Visitor = std::function<void(std::byte* mapped, std::size_t offset, std::size_t bytes)>;

  Staging(Device& device, Timeline& timeline, BufferPool& pool)
      : device_(device), timeline_(timeline), pool_(pool) {}

  /// Returns once `fill` has produced everything; the copies may still be running.
  Fence upload(const Buffer& destination, std::size_t bytes, const Visitor& fill);

  void download(const Buffer& source, std::size_t bytes, const Visitor& take);

 private:
  struct Slot {
    std::unique_ptr<Buffer> buffer;
    Fence last_use = 0;
  };

  using CopyKey = std::array<std::uint64_t, 5>;

  // A recording holds the driver's memory, which is slow to get. So only a copy that has come back
  // keeps its recording for long, and the others soon pass their memory on.
  struct Direction {
    Memory memory;
    std::vector<Slot> slots;
    std::mutex mutex{};
    std::size_t turn = 0;
    LruCache<CopyKey, std::unique_ptr<Replay>> latest{slots.size() + 2};
    LruCache<CopyKey, std::unique_ptr<Replay>> recurring{64};
    LruCache<CopyKey, bool> seen{64};
  };

  Slot& next_slot(Direction& direction, std::size_t bytes);
  Fence submit(Direction& direction, const Copy& copy);

  Device& device_;
  Timeline& timeline_;
  BufferPool& pool_;
  Direction up_{Memory::upload, std::vector<Slot>(2)};
  Direction small_up_{Memory::upload, std::vector<Slot>(8)};
  Direction down_{Memory::download, std::vector<Slot>(2)};
  std::atomic<bool> has_downloaded_ = false;  // Since the last small upload.
};

}  // namespace sporkle::hal
