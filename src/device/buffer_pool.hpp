// Allocating from a driver takes about as long as a small convolution, so device memory is reused.
// A buffer that comes back may be handed out at once, even while commands still use it, because the
// compute queue runs in order. For the same reason a loop sees the same few buffers again and
// again, and the commands recorded for them stay valid.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "core/pinned.hpp"
#include "core/warn.hpp"
#include "device/device.hpp"
#include "device/timeline.hpp"

namespace sporkle::hal {

class BufferPool : Pinned {
 public:
  struct GiveBack {
    BufferPool* pool;
    void operator()(const Buffer* buffer) const noexcept { pool->give_back(buffer); }
  };
  using Lease = std::unique_ptr<const Buffer, GiveBack>;

  /// `on_spill` is told, once, when a buffer may have gone to system memory. After that, the
  /// pool no longer empties itself to make room.
  BufferPool(Device& device, std::span<Timeline, kQueues> timelines, std::size_t max_buffer_bytes,
             std::size_t max_idle_bytes, Warn on_spill);
  ~BufferPool();

  /// At least `bytes`, which may be zero and may not exceed max_buffer_bytes.
  Lease acquire(std::size_t bytes);

  /// Never pooled. Idle buffers make room for it, as they may share its memory.
  std::unique_ptr<Buffer> allocate_mapped(std::size_t bytes, Memory memory);

 private:
  struct Entry {
    std::unique_ptr<Buffer> buffer;
    Fence last_use = 0;
  };

  std::unique_ptr<Buffer> allocate(std::size_t bytes);
  void give_back(const Buffer* buffer) noexcept;
  void trim_to(std::size_t idle_bytes) noexcept;

  Device& device_;
  Timeline& timeline_;
  std::span<Timeline> copy_timelines_;
  std::size_t max_buffer_bytes_;
  std::size_t max_idle_bytes_;
  Warn on_spill_;

  std::mutex mutex_;
  std::list<Entry> leased_;  // Lists, so that an entry changes sides without allocating.
  std::list<Entry> idle_;    // The most recently used comes first.
  std::size_t idle_bytes_ = 0;
};

using Lease = BufferPool::Lease;

}  // namespace sporkle::hal
