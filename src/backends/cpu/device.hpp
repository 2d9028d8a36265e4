#pragma once

#include <memory>

#include "device/device.hpp"

namespace sporkle::cpu {

/// Runs a submission on the caller's thread and `threads` - 1 others before submit() returns.
std::unique_ptr<hal::Device> open_device(int threads);

}  // namespace sporkle::cpu
