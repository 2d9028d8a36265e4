#include "device/staging.hpp"

#include <algorithm>
#include <bit>

#include "core/math.hpp"

namespace sporkle::hal {
namespace {

constexpr std::size_t kSmallestSlot = 64 * kKiB;
constexpr std::size_t kLargestSlot = 4 * kMiB;

}  // namespace

Fence Staging::upload(const Buffer& destination, std::size_t bytes, const Visitor& fill) {
  const bool is_small = bytes <= kSmallestSlot;
  Direction& up = is_small ? small_up_ : up_;
  const std::scoped_lock lock(up.mutex);
  // A download leaves every slot free. Starting again gives each turn of a loop the same copies.
  if (is_small && has_downloaded_.exchange(false)) up.turn = 0;
  Fence last = 0;
  for (std::size_t offset = 0; offset < bytes; offset += kLargestSlot) {
    const std::size_t part = std::min(bytes - offset, kLargestSlot);
    Slot& slot = next_slot(up, part);
    fill(slot.buffer->mapping(), offset, part);
    last = slot.last_use = submit(up, {slot.buffer.get(), 0, &destination, offset, part});
  }
  return last;
}

void Staging::download(const Buffer& source, std::size_t bytes, const Visitor& take) {
  const std::scoped_lock lock(down_.mutex);
  const auto part_at = [&](std::size_t offset) { return std::min(bytes - offset, kLargestSlot); };
  const auto request = [&](std::size_t offset) -> const Slot* {
    if (offset >= bytes) return nullptr;
    Slot& slot = next_slot(down_, part_at(offset));
    slot.last_use = submit(down_, {&source, offset, slot.buffer.get(), 0, part_at(offset)});
    return &slot;
  };

  const Slot* current = request(0);
  for (std::size_t offset = 0; current != nullptr; offset += kLargestSlot) {
    const Slot* const next = request(offset + kLargestSlot);
    timeline_.wait(current->last_use);
    current->buffer->invalidate(part_at(offset));
    take(current->buffer->mapping(), offset, part_at(offset));
    current = next;
  }
  has_downloaded_ = true;
}

Staging::Slot& Staging::next_slot(Direction& direction, std::size_t bytes) {
  Slot& slot = direction.slots[direction.turn++ % direction.slots.size()];
  timeline_.wait(slot.last_use);
  if (!slot.buffer || slot.buffer->size() < bytes) {
    slot.buffer =
        pool_.allocate_mapped(std::max(std::bit_ceil(bytes), kSmallestSlot), direction.memory);
  }
  return slot;
}

Fence Staging::submit(Direction& direction, const Copy& copy) {
  const CopyKey key{copy.source->id(), copy.source_offset, copy.destination->id(),
                    copy.destination_offset, copy.bytes};
  for (auto* const kept : {&direction.latest, &direction.recurring}) {
    if (const auto* const replay = kept->find(key)) return (*replay)->submit();
  }
  const bool has_come_back = direction.seen.find(key) != nullptr;
  if (!has_come_back) direction.seen.insert(key, true);
  CommandList commands(0);
  commands.add(copy);
  return (has_come_back ? direction.recurring : direction.latest)
      .insert(key, std::make_unique<Replay>(device_, timeline_, commands, Timing::off))
      ->submit();
}

}  // namespace sporkle::hal
