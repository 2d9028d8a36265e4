// Allocating from a driver takes about as long as a small convolution, so device memory is reused.
// A buffer that comes back may be handed out at once, even while commands still use it, because the
// compute queue runs in order. For the same reason a loop sees the same few buffers again and
// again, and the commands recorded for them stay valid.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "core/pinned.hpp"
#include "core/warn.hpp"
#include "device/caches.hpp"
#include "device/device.hpp"
#include "device/timeline.hpp"
#include "sporkle/error.hpp"

namespace sporkle::hal {

/// How long a buffer is expected to be held.
enum class Lifetime : std::uint8_t {
  brief,    ///< It may be larger than was asked, and returns to the pool.
  lasting,  ///< It goes back to the system, which waits for the work submitted until then.
};

/// Thread-safe.
class BufferPool : Pinned {
 public:
  struct GiveBack {
    BufferPool* pool;
    void operator()(const Buffer* buffer) const noexcept { pool->give_back(buffer); }
  };
  using Lease = std::unique_ptr<const Buffer, GiveBack>;

  /// Short of memory, it releases `caches` and its idle buffers. `on_spill` is told, once, when a
  /// buffer may have gone to system memory even so. After that, only a failure makes it release
  /// them.
  BufferPool(Device& device, std::span<Timeline, kQueues> timelines, Caches& caches,
             std::size_t max_buffer_bytes, std::size_t max_idle_bytes, Warn on_spill);
  ~BufferPool();

  /// At least `bytes`, which may be zero and may not exceed max_buffer_bytes.
  Lease acquire(std::size_t bytes, Lifetime lifetime = Lifetime::brief,
                Memory memory = Memory::device);

  /// Never pooled. Idle buffers make room for it, as they may share its memory.
  std::unique_ptr<Buffer> allocate_mapped(std::size_t bytes, Memory memory);

  /// Frees the idle buffers.
  void trim() noexcept;

  /// Calls `allocate`. If memory runs out, it frees all that is only cached and calls it again.
  template <class Allocate>
  auto retrying(const Allocate& allocate) {
    try {
      return allocate();
    } catch (const OutOfMemoryError&) {
      make_room();
    }
    return allocate();
  }

 private:
  struct Entry {
    std::unique_ptr<Buffer> buffer;
    Lifetime lifetime = Lifetime::brief;
    Memory memory = Memory::device;
    Fence last_use = 0;
  };
  using Entries = std::list<Entry>;

  const Buffer* reuse(std::size_t bytes, Memory memory);
  std::size_t supersede(std::size_t bytes, Memory memory);
  std::unique_ptr<Buffer> allocate(std::size_t bytes, Memory memory);
  void make_room();
  void give_back(const Buffer* buffer) noexcept;
  void trim_to(std::size_t idle_bytes) noexcept;
  void free_idle(Entries::iterator entry) noexcept;

  Device& device_;
  Timeline& timeline_;
  std::span<Timeline> copy_timelines_;
  Caches& caches_;
  std::size_t max_buffer_bytes_;
  std::size_t max_idle_bytes_;
  Warn on_spill_;
  std::atomic<bool> has_spilled_ = false;

  std::mutex mutex_;
  Entries leased_;  // Lists, so that an entry changes sides without allocating.
  Entries idle_;    // The most recently used comes first.
  std::size_t idle_bytes_ = 0;
};

using Lease = BufferPool::Lease;

}  // namespace sporkle::hal
