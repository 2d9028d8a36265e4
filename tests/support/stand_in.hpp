// The real CPU backend, behind a driver that can be made to misbehave.
#pragma once

#include <functional>
#include <optional>

#include "device/backend.hpp"

namespace sporkle::testing {

struct Faults {
  /// Such a kernel writes nothing, which also makes it the fastest.
  std::function<bool(const hal::NativeKernel&)> miscompiles;
  bool is_lost = false;  ///< Every submission and query fails.
  /// What the driver says is free. It grants more all the same.
  std::optional<std::uint64_t> free_bytes;
};

/// `faults` outlives the adapter's devices, and may change meanwhile.
hal::Adapter stand_in_adapter(const Faults& faults);

}  // namespace sporkle::testing
