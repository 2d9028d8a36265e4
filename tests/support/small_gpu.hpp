// Acts out a smaller GPU between the Vulkan backend and this machine's driver. Whatever passes its
// limits, or misuses its memory, fails the test.
#pragma once

#include <cstdint>

#include "device/backend.hpp"

namespace sporkle::testing {

/// Vulkan's functions take no closure, so there is one at a time.
struct SmallGpu {
  /// It allows 128 threads and four storage buffers.
  bool has_least_limits = false;
  /// Its memory is unified, and is either cached or coherent. The host sees the cached kind through
  /// a copy that only flushing and invalidating keep up to date.
  bool is_incoherent = false;
  std::uint32_t descriptor_bytes = 0;  ///< If it is not zero.

  struct Counts {
    int launches = 0;  ///< These two as they are recorded.
    int barriers = 0;  ///< Before a launch.
    int copies = 0;    ///< These as they are submitted.
    int flushes = 0;
    int invalidations = 0;
  };
  static Counts& counts();

  [[nodiscard]] hal::Adapter adapter(const hal::Options& options = {}) const;
};

}  // namespace sporkle::testing
