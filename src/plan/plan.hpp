// A recipe made ready to run on one device: programs compiled, memory allocated, and commands
// recorded for the buffers that it has met. Running it on those again only submits.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/lru_cache.hpp"
#include "core/pinned.hpp"
#include "device/runtime.hpp"
#include "plan/arena.hpp"
#include "plan/pacing.hpp"
#include "plan/recipe.hpp"

namespace sporkle::plan {

/// Buffers by slot. Those that the steps to be run do not use may be null, or left off the end.
using Operands = std::vector<const hal::Buffer*>;
using OperandSpan = std::span<const hal::Buffer* const>;

/// Making one whose programs are compiled already takes a fraction of a microsecond for each step.
/// Destroying one waits for its last run. Thread-safe.
class Plan : Pinned {
 public:
  using Packed = std::shared_ptr<const hal::Buffer>;

  /// `packed` may come from a plan with the same weights and Recipe::packing.
  /// With `threads`, the steps are compiled side by side.
  /// Without an `arena` to share, it takes its working memory from the device's pool.
  Plan(hal::Runtime& runtime, Recipe recipe, Packed packed = nullptr, ThreadPool* threads = nullptr,
       std::shared_ptr<Arena> arena = nullptr);

  [[nodiscard]] const Packed& packed() const { return packed_; }
  /// Null unless a run can fail. Whoever submits or records the plan must have it read afterwards.
  [[nodiscard]] const std::shared_ptr<const hal::FaultRecord>& faults() const { return faults_; }
  /// One for each step of a run.
  [[nodiscard]] std::span<const std::shared_ptr<const hal::Program>> programs() const {
    return run_.programs;
  }
  /// The device memory that it needs, beside its operands.
  [[nodiscard]] std::size_t bytes() const;
  /// For a run, by the cost model.
  [[nodiscard]] double predicted_seconds() const;

  enum class Phases : std::uint8_t { pack, run };

  /// A long run of programs that are new to the device is observed, and has ended on return.
  hal::Fence submit(OperandSpan operands, Phases phases = Phases::run);
  /// Makes such a run if there is one to make, so that `record` cuts by what it saw.
  void observe(OperandSpan operands) const;
  /// For a plan that may run only once: the device starts on it while the rest is being recorded.
  /// Each run then takes a few more submissions. It must come before the first.
  void start_early() { starts_early_ = true; }

  /// Appends to a longer list, which then keeps the arena's present memory.
  void record(hal::CommandList& commands, OperandSpan operands, Phases phases = Phases::run) const;
  /// Appends only `count` of the steps of a run.
  void record_part(hal::CommandList& commands, OperandSpan operands, std::size_t first,
                   std::size_t count) const;

 private:
  struct CompiledSteps {
    std::vector<Step> steps;
    std::vector<std::shared_ptr<const hal::Program>> programs;
  };

  struct ReplayKey {
    std::vector<std::uint64_t> buffers;
    Phases phases = Phases::run;

    bool operator==(const ReplayKey&) const = default;
  };

  /// What the slots stand for in one recording.
  struct Bound {
    OperandSpan operands;
    std::shared_ptr<const Arena::Blocks> blocks;
  };

  [[nodiscard]] CompiledSteps compile(std::vector<Step> steps, ThreadPool* threads) const;
  [[nodiscard]] Bound bind(OperandSpan operands) const;
  [[nodiscard]] const hal::Buffer* buffer_in(Slot slot, const Bound& bound) const;
  void count_packing(Phases phases) const;
  [[nodiscard]] std::vector<BoundStep> bind_steps(const Bound& bound, const CompiledSteps& compiled,
                                                  std::size_t first, std::size_t count) const;
  [[nodiscard]] std::vector<BoundStep> bind_steps(const Bound& bound, Phases phases) const;
  void add_steps(hal::CommandList& commands, std::span<const BoundStep> steps) const;
  /// Whether a submission of the last replay was seen to take far longer than it should.
  [[nodiscard]] bool ran_too_long() const;

  hal::Runtime& runtime_;
  std::shared_ptr<Arena> arena_;          // Null if it needs none.
  std::vector<std::size_t> block_bytes_;  // By slot, from kScratch on.
  Packed packed_;
  std::shared_ptr<const hal::FaultRecord> faults_;
  std::vector<std::shared_ptr<const hal::Buffer>> held_;
  CompiledSteps pack_;
  CompiledSteps run_;
  bool starts_early_ = false;

  // The replays come last: they wait for the device before the rest is destroyed. They do not keep
  // the arena's memory, and are dropped once it has changed.
  std::mutex mutex_;
  std::uint64_t generation_ = 0;
  hal::Fence before_replay_ = 0;  // The last replay has the fences after this, up to the next.
  hal::Fence after_replay_ = 0;
  ReplayKey key_;  // A member, so that a repeated run allocates nothing.
  LruCache<ReplayKey, std::unique_ptr<hal::Replay>> replays_{16};
};

}  // namespace sporkle::plan
