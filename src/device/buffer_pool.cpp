#include "device/buffer_pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/error.hpp"
#include "core/math.hpp"
#include "core/text.hpp"

namespace sporkle::hal {
namespace {

// Drivers may limit the number of allocations, to as few as 4,096.
constexpr std::size_t kMaxIdleBuffers = 256;

// Eight sizes per power of two, so that similar requests share buffers and at most an eighth is
// wasted.
std::size_t size_class(std::size_t bytes) {
  return round_up(std::max(bytes, kBufferGrain), std::max(std::bit_floor(bytes) / 8, kBufferGrain));
}

}  // namespace

BufferPool::BufferPool(Device& device, std::span<Timeline, kQueues> timelines,
                       std::size_t max_buffer_bytes, std::size_t max_idle_bytes, Warn on_spill)
    : device_(device),
      timeline_(timelines.front()),
      copy_timelines_(timelines.subspan(1)),
      max_buffer_bytes_(max_buffer_bytes),
      max_idle_bytes_(max_idle_bytes),
      on_spill_(std::move(on_spill)) {}

BufferPool::~BufferPool() {
  trim_to(0);
}

Lease BufferPool::acquire(std::size_t bytes) {
  ensure(bytes <= max_buffer_bytes_, "a buffer is within the device's limit");
  const std::size_t size = std::min(size_class(bytes), max_buffer_bytes_);
  const std::scoped_lock lock(mutex_);

  const auto fits = [&](const Entry& entry) { return entry.buffer->size() == size; };
  if (const auto found = std::ranges::find_if(idle_, fits); found != idle_.end()) {
    leased_.splice(leased_.begin(), idle_, found);
    idle_bytes_ -= size;
  } else {
    leased_.push_front({allocate(size)});
  }
  return {leased_.front().buffer.get(), GiveBack{this}};
}

std::unique_ptr<Buffer> BufferPool::allocate(std::size_t bytes) {
  const auto fits = [&] {
    Residency* const residency = device_.residency();
    return !on_spill_ || residency == nullptr || residency->free_bytes().value_or(bytes) >= bytes;
  };
  try {
    if (fits()) return device_.allocate(bytes, Memory::device);
  } catch (const OutOfMemoryError&) {
    if (idle_.empty()) throw;
  }
  trim_to(0);
  const bool spills = !fits();
  std::unique_ptr<Buffer> buffer = device_.allocate(bytes, Memory::device);
  if (spills) {
    std::exchange(on_spill_, nullptr)(fmt::format(
        "its own memory has no room for {} more, so the driver may keep tensors in system memory, "
        "where kernels run many times more slowly",
        format_bytes(bytes)));
  }
  return buffer;
}

std::unique_ptr<Buffer> BufferPool::allocate_mapped(std::size_t bytes, Memory memory) {
  try {
    return device_.allocate(bytes, memory);
  } catch (const OutOfMemoryError&) {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) throw;
    trim_to(0);
  }
  return device_.allocate(bytes, memory);
}

void BufferPool::give_back(const Buffer* buffer) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto entry = std::ranges::find_if(
      leased_, [&](const Entry& leased) { return leased.buffer.get() == buffer; });
  entry->last_use = timeline_.last_submitted();
  if (std::ranges::any_of(copy_timelines_, &Timeline::has_abandoned_work)) {
    // A late copy could overwrite what the next owner puts there.
    timeline_.drain(entry->last_use);
    leased_.erase(entry);
    return;
  }
  idle_.splice(idle_.begin(), leased_, entry);
  idle_bytes_ += buffer->size();
  trim_to(max_idle_bytes_);
}

void BufferPool::trim_to(std::size_t idle_bytes) noexcept {
  while (idle_bytes_ > idle_bytes || idle_.size() > kMaxIdleBuffers) {
    timeline_.drain(idle_.back().last_use);
    idle_bytes_ -= idle_.back().buffer->size();
    idle_.pop_back();
  }
}

}  // namespace sporkle::hal
