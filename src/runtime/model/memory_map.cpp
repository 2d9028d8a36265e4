#include "runtime/model/memory_map.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/math.hpp"
#include "core/shape.hpp"

namespace sporkle::model {
namespace {

// Stands for the tables until they have their place.
constexpr plan::Slot kTables = plan::kAbsent - 1;

}  // namespace

MemoryMap::MemoryMap(const Schedule& schedule, const SizeValues& sizes,
                     std::span<const Weights::Buffer> constants, hal::Runtime& runtime,
                     plan::Recipe& recipe)
    : schedule_(schedule), sizes_(sizes), runtime_(runtime), recipe_(recipe) {
  std::vector<std::size_t> largest(schedule.buffers);
  for (const Storage& storage : schedule.storages) {
    if (storage.is_temporary())
      largest[storage.buffer] = std::max(largest[storage.buffer], storage.bytes(sizes));
  }
  std::vector<builtin::Operand> buffers;
  buffers.reserve(largest.size());
  for (const std::size_t bytes : largest) buffers.push_back(add_to_arena(bytes));

  const Formula::Make* latest = nullptr;
  std::vector<Array> parts;
  places_.reserve(schedule.storages.size());
  for (const Storage& storage : schedule.storages) {
    if (const auto& [make, part] = storage.formula; make) {
      if (std::exchange(latest, make.get()) != make.get()) parts = (*make)(sizes);
      places_.push_back(
          add_table({static_cast<const std::byte*>(parts[part].data()), storage.bytes(sizes)}));
    } else if (storage.constant) {
      places_.push_back(hold(constants[places_.size()]));
    } else {
      places_.push_back(storage.port ? builtin::Operand{*storage.port} : buffers[storage.buffer]);
    }
  }
}

builtin::Operand MemoryMap::start_of(const View& view) const {
  builtin::Operand start = storage_of(view);
  start.offset += static_cast<std::size_t>(sizes_(view.offset)) *
                  size_of(schedule_.storages[view.storage].dtype);
  return start;
}

builtin::Operand MemoryMap::add_to_arena(std::size_t bytes) {
  bytes = round_up(std::max<std::size_t>(bytes, 1), hal::kBufferGrain);
  std::vector<std::size_t>& blocks = recipe_.arena_bytes;
  if (blocks.empty() || blocks.back() + bytes > runtime_.capabilities().max_buffer_bytes)
    blocks.push_back(0);
  ends_.resize(blocks.size());
  ends_.back().push_back(blocks.back() + bytes);
  return {plan::kArena + blocks.size() - 1, std::exchange(blocks.back(), blocks.back() + bytes)};
}

builtin::Operand MemoryMap::add_table(std::span<const std::byte> bytes) {
  const std::size_t offset = tables_.size();
  tables_.insert(tables_.end(), bytes.begin(), bytes.end());
  tables_.resize(round_up(tables_.size() + 1, hal::kBufferGrain));
  return {kTables, offset};
}

builtin::Operand MemoryMap::hold(Weights::Buffer buffer) {
  if (!buffer) return {plan::kAbsent};
  recipe_.held.push_back(std::move(buffer));
  return {plan::kHeld + recipe_.held.size() - 1};
}

void MemoryMap::set_extents() const {
  for (plan::Step& step : recipe_.run) {
    for (std::size_t binding = 0; binding < step.bindings.size(); ++binding) {
      const plan::Slot slot = step.bindings[binding];
      if (slot < plan::kArena || slot - plan::kArena >= ends_.size()) continue;
      const std::vector<std::size_t>& ends = ends_[slot - plan::kArena];
      const auto end = std::ranges::upper_bound(ends, step.offsets.at(binding));
      if (end != ends.end()) step.extents.at(binding) = *end - step.offsets.at(binding);
    }
  }
}

void MemoryMap::append_tables() {
  if (tables_.empty()) return;
  std::vector<std::uint32_t>& words = recipe_.packed_words;
  const std::size_t start = round_up(recipe_.packed_bytes, hal::kBufferGrain);
  recipe_.packed_bytes = start + tables_.size();
  words.resize(recipe_.packed_bytes / sizeof(std::uint32_t));
  std::memcpy(&words[start / sizeof(std::uint32_t)], tables_.data(), tables_.size());
  for (plan::Step& step : recipe_.run) {
    for (std::size_t binding = 0; binding < step.bindings.size(); ++binding) {
      if (step.bindings[binding] != kTables) continue;
      step.bindings[binding] = plan::kPacked;
      step.offsets.at(binding) += start;
    }
  }
}

}  // namespace sporkle::model
