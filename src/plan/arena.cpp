#include "plan/arena.hpp"

#include <algorithm>
#include <utility>

#include "plan/recipe.hpp"

namespace sporkle::plan {
namespace {

std::size_t size_of_block(const Arena::Blocks& blocks, std::size_t block) {
  return block < blocks.buffers.size() && blocks.buffers[block] ? blocks.buffers[block]->size() : 0;
}

bool suffice(const std::shared_ptr<const Arena::Blocks>& blocks,
             std::span<const std::size_t> bytes) {
  if (!blocks || blocks->buffers.size() < bytes.size()) return false;
  for (std::size_t block = 0; block < bytes.size(); ++block) {
    if (size_of_block(*blocks, block) < bytes[block]) return false;
  }
  return true;
}

}  // namespace

Arena::Arena(hal::Runtime& runtime, hal::Lifetime lifetime)
    : runtime_(runtime),
      lifetime_(lifetime),
      reclaimer_(runtime.caches(), [this] { replace(nullptr); }) {}

Arena::~Arena() {
  if (lifetime_ == hal::Lifetime::lasting) runtime_.trim();
}

std::shared_ptr<const Arena::Blocks> Arena::reserve(std::span<const std::size_t> bytes) {
  if (auto blocks = current(); suffice(blocks, bytes)) return blocks;
  const std::scoped_lock lock(growing_);
  if (auto blocks = current(); suffice(blocks, bytes)) return blocks;

  const auto grown = std::make_shared<Blocks>();
  if (const auto old = replace(nullptr)) grown->buffers = old->buffers;
  grown->buffers.resize(std::max(grown->buffers.size(), bytes.size()));
  grown->generation = ++generations_;
  // All that are too small go first, so that the old and the new never take memory together.
  std::vector<bool> is_growing(bytes.size());
  for (std::size_t block = 0; block < bytes.size(); ++block) {
    if (size_of_block(*grown, block) < bytes[block])
      is_growing[block] = std::exchange(grown->buffers[block], nullptr) != nullptr;
  }
  const auto fill = [&] {
    for (std::size_t block = 0; block < bytes.size(); ++block) {
      if (size_of_block(*grown, block) < bytes[block])
        grown->buffers[block] = allocate(block, bytes[block], is_growing[block]);
    }
  };
  try {
    fill();
  } catch (const OutOfMemoryError&) {
    // Room to spare, and what only other plans need, must not be why this one fails.
    std::ranges::fill(grown->buffers, nullptr);
    is_growing.assign(bytes.size(), false);
    fill();
  }
  replace(grown);
  return grown;
}

// Sizes that have grown once will grow again, so such a block gets a quarter to spare.
hal::Lease Arena::allocate(std::size_t block, std::size_t bytes, bool is_growing) {
  const std::size_t ample = std::min(bytes + (bytes / 4), runtime_.capabilities().max_buffer_bytes);
  return runtime_.allocate(is_growing ? std::max(bytes, ample) : bytes,
                           block < kScratchSlots ? "scratch memory" : "a model's activations",
                           lifetime_);
}

std::shared_ptr<const Arena::Blocks> Arena::current() {
  const std::scoped_lock lock(mutex_);
  return blocks_;
}

std::shared_ptr<const Arena::Blocks> Arena::replace(std::shared_ptr<const Blocks> blocks) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(blocks_, std::move(blocks));
}

}  // namespace sporkle::plan
