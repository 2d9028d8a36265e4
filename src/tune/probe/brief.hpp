#pragma once

#include "tune/probe/rating.hpp"

namespace sporkle::probing {

/// Takes some tens of milliseconds, or a tenth of a second more if the clock may be low. It starts
/// with one workgroup and grows, so that even on the slowest GPU no submission is long. Throws
/// DeviceError if a kernel gives a wrong result.
Rating measure_rating(const tuning::Workbench& bench);

}  // namespace sporkle::probing
