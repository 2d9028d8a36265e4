// Where each of a schedule's storages lies in one call.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "graph/schedule.hpp"
#include "ops/builtin/frame.hpp"
#include "runtime/model/weights.hpp"

namespace sporkle::model {

/// Lays a call's temporaries out in the arena, and gathers its formulas' tables in one buffer. What
/// it places becomes part of the recipe, which must outlive it.
class MemoryMap {
 public:
  /// `constants` has a buffer for each storage that is a constant and will be asked for.
  MemoryMap(const Schedule& schedule, const SizeValues& sizes,
            std::span<const Weights::Buffer> constants, hal::Runtime& runtime,
            plan::Recipe& recipe);

  /// Where the view's storage begins.
  [[nodiscard]] builtin::Operand storage_of(const View& view) const {
    return places_[view.storage];
  }
  /// Where its first element is, which must be at a multiple of hal::kBufferGrain.
  [[nodiscard]] builtin::Operand start_of(const View& view) const;

  builtin::Operand add_to_arena(std::size_t bytes);
  builtin::Operand add_table(std::span<const std::byte> bytes);
  builtin::Operand hold(Weights::Buffer buffer);

  /// Puts the tables behind the finished frame, so that one upload takes both.
  void append_tables();
  /// Tells each finished step where its bindings in the arena end, so that the device can run those
  /// side by side that share no activation.
  void set_extents() const;

 private:
  const Schedule& schedule_;
  const SizeValues& sizes_;
  hal::Runtime& runtime_;
  plan::Recipe& recipe_;
  std::vector<builtin::Operand> places_;  // By storage.
  std::vector<std::byte> tables_;
  std::vector<std::vector<std::size_t>> ends_;  // Of what was added to each block of the arena.
};

}  // namespace sporkle::model
