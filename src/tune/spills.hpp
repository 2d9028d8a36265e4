// The cost model only predicts a kernel's registers. Where a driver reports spills, its word is
// taken instead. That needs the kernel compiled, which the disk cache then remembers.
#pragma once

#include <vector>

#include "device/runtime.hpp"
#include "plan/operation.hpp"

namespace sporkle::tuning {

/// Whether the driver says so of one of the candidate's kernels. One that does not compile is left
/// for its check to report.
bool spills(hal::Runtime& runtime, const plan::Operation& operation,
            const plan::Candidate& candidate, plan::Sizes sizes);

/// Moves the first of the ranked candidates that does not spill to the front. If only far slower
/// ones are left, or the search grows long, it takes the one that spills least.
void pass_over_spills(hal::Runtime& runtime, const plan::Operation& operation,
                      std::vector<plan::Candidate>& ranking);

}  // namespace sporkle::tuning
