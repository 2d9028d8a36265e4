#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "sporkle/probe.hpp"
#include "tune/workbench.hpp"

namespace sporkle::probing {

/// All but the verdict.
Probe measure_device(const tuning::Workbench& bench,
                     const std::function<void(std::string_view stage)>& announce);

std::vector<Probe::Finding> diagnose(const Probe& probe);

/// Puts what was measured in place of the figures that were only typical.
void calibrate(hal::Machine& machine, const Probe& probe);

}  // namespace sporkle::probing
