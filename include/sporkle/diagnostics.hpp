// What a bug report needs to know of an open device.
#pragma once

#include <cstdint>
#include <string>

#include "sporkle/device.hpp"
#include "sporkle/export.h"

namespace sporkle {

/// The limits that Sporkle keeps to there, a line for each. It is for people, and may change.
SPORKLE_API std::string describe_limits(const Device& device);

/// A count that grows whenever the device finishes a submission or compiles a shader. Another
/// thread can watch it to tell a slow device from one that has hung.
SPORKLE_API std::uint64_t work_done(const Device& device);

}  // namespace sporkle
