// A recipe made ready to run on one device: programs compiled, memory allocated, and commands
// recorded for the buffers that it has met. Running it on those again only submits.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/lru_cache.hpp"
#include "core/pinned.hpp"
#include "device/runtime.hpp"
#include "plan/recipe.hpp"

namespace sporkle::plan {

/// By slot. Those that the steps to be run do not use may be null.
using Operands = std::array<const hal::Buffer*, kMaxOperands>;

/// Thread-safe.
class Plan : Pinned {
 public:
  using Packed = std::shared_ptr<const hal::Buffer>;

  /// `packed` may come from a plan with the same weights and Recipe::packing.
  Plan(hal::Runtime& runtime, Recipe recipe, Packed packed = nullptr);

  [[nodiscard]] const Packed& packed() const { return packed_; }
  /// The device memory that it holds.
  [[nodiscard]] std::size_t bytes() const;

  void pack(const Operands& operands) { submit(operands, true, false); }
  hal::Fence run(const Operands& operands) { return submit(operands, false, true); }

  /// For weights that change from run to run.
  hal::Fence pack_and_run(const Operands& operands) { return submit(operands, true, true); }

  /// Appends one run to a longer list.
  void record_run(hal::CommandList& commands, const Operands& operands) const;

 private:
  struct CompiledStep {
    Step step;
    std::shared_ptr<const hal::Program> program;
  };

  struct ReplayKey {
    std::array<std::uint64_t, kMaxOperands> buffers;
    bool packs;
    bool runs;

    bool operator==(const ReplayKey&) const = default;
  };

  [[nodiscard]] std::vector<CompiledStep> compile(std::vector<Step> steps) const;
  void record(hal::CommandList& commands, const std::vector<CompiledStep>& steps,
              const Operands& operands) const;
  hal::Fence submit(const Operands& operands, bool packs, bool runs);

  hal::Runtime& runtime_;
  Packed packed_;
  std::array<hal::Lease, kScratchSlots> scratch_;
  std::vector<CompiledStep> pack_steps_;
  std::vector<CompiledStep> run_steps_;

  // Held while submitting, so that no other run comes between the submissions of one and takes its
  // scratch memory. The replays come last: they wait for the device before the rest is destroyed.
  std::mutex mutex_;
  LruCache<ReplayKey, std::unique_ptr<hal::Replay>> replays_{16};
};

}  // namespace sporkle::plan
