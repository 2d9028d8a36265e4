// Keeps each submission short, so that a desktop stays responsive and no watchdog resets the GPU.
//
// The cost model can be far out: a driver may spill a kernel's registers, and a loop may depend on
// its data. So a program's predicted time is doubted until the program has been observed. A run
// that might be too long goes one timed submission at a time, and later ones are cut by what it
// saw.
#pragma once

#include <span>

#include "device/runtime.hpp"

namespace sporkle::plan {

/// A step with its program and its buffers.
struct BoundStep {
  hal::Launch launch;  ///< Of all its workgroups.
  double predicted_seconds = 0;
  bool is_guess = false;  ///< As Step::is_guess.
};

/// Appends the step, in launches that keep to the device's limits on workgroups and on time.
void add_launches(hal::CommandList& commands, const BoundStep& step, const hal::Runtime& runtime);

/// Whether the device has a watchdog to mind. The CPU and software GPUs have none.
bool is_paced(const hal::Runtime& runtime);

/// Whether so little is known of these steps' programs that a submission might be far too long.
bool needs_observing(std::span<const BoundStep> steps, const hal::Runtime& runtime);

/// Runs the steps to their end, and leaves each program's time in Program::observed.
hal::Fence run_observing(std::span<const BoundStep> steps, hal::Runtime& runtime);

/// After a submission that was too long: the steps become guesses, and their programs unknown.
void distrust(std::span<BoundStep> steps);

/// Appends a copy, in parts that are each short enough.
void add_copy(hal::CommandList& commands, hal::Copy copy, const hal::Runtime& runtime);

}  // namespace sporkle::plan
