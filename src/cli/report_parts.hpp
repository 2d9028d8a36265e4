// The parts of `sporkle report` that run on a device. Each prints a line as it starts on it, so
// that a crash or a hang shows where it was, and goes on after a failure.
#pragma once

#include "cli/command.hpp"
#include "sporkle/device.hpp"

namespace sporkle::cli {

/// Times and checks each algorithm, in each precision that it has.
Exit report_algorithms(const Device& device);
Exit report_networks(const Device& device);

}  // namespace sporkle::cli
