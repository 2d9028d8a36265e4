// The cost model only predicts a kernel's registers. Where a driver reports spills, its word is
// taken instead. That needs the kernel compiled, which the disk cache then remembers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "device/runtime.hpp"
#include "plan/operation.hpp"

namespace sporkle::tuning {

/// What one search for a kernel has learnt. A shader that has spilled is tried again only with
/// fewer registers. No search learns from another, so a choice does not depend on earlier ones.
class SpillRecord {
 public:
  /// Kernels that spill are the slowest to compile, so a search gives up after so many tries.
  static constexpr int kMostTries = 6;

  SpillRecord(hal::Runtime& runtime, plan::Sizes sizes) : runtime_(runtime), sizes_(sizes) {}

  /// Compiles the candidate, and gives the count if it spills. One that does not compile is left
  /// for its check to report.
  std::optional<std::uint64_t> spills(const plan::Operation& operation,
                                      const plan::Candidate& candidate);

  /// Whether it would spill too, to judge by the others.
  [[nodiscard]] bool rules_out(const plan::Operation& operation,
                               const plan::Candidate& candidate) const;

 private:
  hal::Runtime& runtime_;
  plan::Sizes sizes_;
  std::map<const hal::Shader*, std::int64_t> most_registers_;
};

/// Moves the first of the ranked candidates that does not spill to the front. If only far slower
/// ones are left, or the search grows long, it takes the one that spills least.
void pass_over_spills(hal::Runtime& runtime, const plan::Operation& operation, plan::Sizes sizes,
                      std::vector<plan::Candidate>& ranking);

}  // namespace sporkle::tuning
