// Runs the first-use checks of a model's built-in kernels.
#pragma once

#include "ops/builtin/trial.hpp"
#include "tune/workbench.hpp"

namespace sporkle::model {

/// Runs the pending trials, and warns of each shader that fails. `others` are compiled meanwhile,
/// so that the checks add little to a first call. A pass is remembered on disk.
void run_trials(builtin::Trials& trials, std::span<const plan::Step> others,
                const tuning::Workbench& bench);

}  // namespace sporkle::model
