#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "sporkle/probe.hpp"
#include "tune/workbench.hpp"

namespace sporkle::probing {

/// All but the verdict.
Probe measure_device(const tuning::Workbench& bench,
                     const std::function<void(std::string_view stage)>& announce);

/// `earlier` is a probe of the same device, if there is one.
std::vector<Probe::Finding> diagnose(const Probe& probe, const std::optional<Probe>& earlier = {});
/// Whether the verdict blames other programs, so that the figures should not steer later ones.
bool is_passing_state(const Probe& probe);

/// Puts what was measured in place of the figures that were only typical.
void calibrate(const Probe& probe, DeviceInfo& info, hal::Capabilities& device);

}  // namespace sporkle::probing
