#include "device/buffer_pool.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/error.hpp"
#include "core/math.hpp"
#include "core/size_class.hpp"
#include "core/text.hpp"

namespace sporkle::hal {
namespace {

// Drivers may limit the number of allocations, to as few as 4,096.
constexpr std::size_t kMaxIdleBuffers = 256;

}  // namespace

BufferPool::BufferPool(Device& device, std::span<Timeline, kQueues> timelines, Caches& caches,
                       std::size_t max_buffer_bytes, std::size_t max_idle_bytes, Warn on_spill)
    : device_(device),
      timeline_(timelines.front()),
      copy_timelines_(timelines.subspan(1)),
      caches_(caches),
      max_buffer_bytes_(max_buffer_bytes),
      max_idle_bytes_(max_idle_bytes),
      on_spill_(std::move(on_spill)) {}

BufferPool::~BufferPool() {
  trim_to(0);
}

Lease BufferPool::acquire(std::size_t bytes, Lifetime lifetime, Memory memory) {
  if (bytes > max_buffer_bytes_) lifetime = Lifetime::lasting;
  const bool is_brief = lifetime == Lifetime::brief;
  const std::size_t wanted = std::max<std::size_t>(is_brief ? size_class(bytes) : bytes, 1);
  const std::size_t size =
      round_up(std::min(wanted, std::max(bytes, max_buffer_bytes_)), kBufferGrain);
  if (const Buffer* const idle = is_brief ? reuse(size, memory) : nullptr)
    return {idle, GiveBack{this}};

  std::unique_ptr<Buffer> buffer = allocate(is_brief ? supersede(size, memory) : size, memory);
  const std::scoped_lock lock(mutex_);
  return {leased_.emplace_front(std::move(buffer), lifetime, memory).buffer.get(), GiveBack{this}};
}

// Leases the smallest idle buffer that serves, if there is one.
const Buffer* BufferPool::reuse(std::size_t bytes, Memory memory) {
  const std::scoped_lock lock(mutex_);
  auto best = idle_.end();
  for (auto entry = idle_.begin(); entry != idle_.end(); ++entry) {
    if (entry->memory != memory) continue;
    const std::size_t size = entry->buffer->size();
    if (serves(size, bytes) && (best == idle_.end() || size < best->buffer->size())) best = entry;
    if (size == bytes) break;
  }
  if (best == idle_.end()) return nullptr;
  leased_.splice(leased_.begin(), idle_, best);
  idle_bytes_ -= best->buffer->size();
  return best->buffer.get();
}

// Frees the idle buffers whose work a new one of `bytes` can do, so that sizes that vary leave no
// trail of buffers. Returns the new one's size.
std::size_t BufferPool::supersede(std::size_t bytes, Memory memory) {
  const std::scoped_lock lock(mutex_);
  const std::size_t before = idle_.size();
  for (auto next = idle_.begin(); next != idle_.end();) {
    if (const auto entry = next++; entry->memory == memory && serves(bytes, entry->buffer->size()))
      free_idle(entry);
  }
  return idle_.size() < before ? std::min(grown_size(bytes), max_buffer_bytes_) : bytes;
}

std::unique_ptr<Buffer> BufferPool::allocate(std::size_t bytes, Memory memory) {
  const auto would_spill = [&] {
    Residency* const residency = device_.residency();
    return !has_spilled_ && residency != nullptr && residency->free_bytes().value_or(bytes) < bytes;
  };
  bool spills = would_spill();
  if (spills) {
    make_room();
    spills = would_spill();
  }
  auto buffer = retrying([&] { return device_.allocate(bytes, memory); });
  if (spills && !has_spilled_.exchange(true)) {
    on_spill_(fmt::format(
        "its own memory has no room for {} more, so the driver may keep tensors in system memory, "
        "where kernels run many times more slowly",
        format_bytes(bytes)));
  }
  return buffer;
}

std::unique_ptr<Buffer> BufferPool::allocate_mapped(std::size_t bytes, Memory memory) {
  return retrying([&] { return device_.allocate(bytes, memory); });
}

void BufferPool::make_room() {
  caches_.release();
  trim();
}

void BufferPool::trim() noexcept {
  const std::scoped_lock lock(mutex_);
  trim_to(0);
}

void BufferPool::give_back(const Buffer* buffer) noexcept {
  std::unique_lock lock(mutex_);
  // From both ends, since many buffers go back in the order in which they came, or in its reverse.
  auto entry = leased_.begin();
  for (auto oldest = leased_.end(); entry->buffer.get() != buffer; ++entry) {
    if ((--oldest)->buffer.get() != buffer) continue;
    entry = oldest;
    break;
  }
  entry->last_use = timeline_.last_submitted();
  // After abandoned work, a late copy could overwrite what the next owner puts there.
  if (entry->lifetime == Lifetime::lasting ||
      std::ranges::any_of(copy_timelines_, &Timeline::has_abandoned_work)) {
    const Entry dropped = std::move(*entry);
    leased_.erase(entry);
    lock.unlock();
    timeline_.drain(dropped.last_use);
    return;
  }
  idle_.splice(idle_.begin(), leased_, entry);
  idle_bytes_ += buffer->size();
  trim_to(max_idle_bytes_);
}

void BufferPool::trim_to(std::size_t idle_bytes) noexcept {
  while (idle_bytes_ > idle_bytes || idle_.size() > kMaxIdleBuffers)
    free_idle(std::prev(idle_.end()));
}

void BufferPool::free_idle(Entries::iterator entry) noexcept {
  timeline_.drain(entry->last_use);
  idle_bytes_ -= entry->buffer->size();
  idle_.erase(entry);
}

}  // namespace sporkle::hal
