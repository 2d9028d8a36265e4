// How long a call from host array to host array takes on one device. The figures begin as the
// probe's, or as typical ones, and are corrected by the calls that are seen.
#pragma once

#include <optional>
#include <string>

#include "device/backend.hpp"
#include "device/disk_cache.hpp"
#include "sporkle/probe.hpp"

namespace sporkle::schedule {

/// What one call asks of a device.
struct Demand {
  double kernel_seconds = 0;  ///< By the cost model.
  double tuned_seconds = 0;   ///< In its place, if the tuner has measured the kernel.
  double bytes = 0;           ///< That the host copies, either way.
};

struct Pace {
  double open_seconds = 0;
  double compile_seconds = 0;  ///< For a job that the cache does not know.
  double call_seconds = 0;
  double seconds_per_byte = 0;
  double kernel_scale = 1;  ///< A kernel's real time over the cost model's.

  static Pace initial(const hal::Adapter& adapter, const std::optional<Probe>& probe);
  static std::optional<Pace> load(hal::DiskCache& cache, const std::string& key);
  void store(hal::DiskCache& cache, const std::string& key) const;

  [[nodiscard]] double predict(const Demand& demand) const;
  /// Moves each figure towards what was seen, by its share of the prediction.
  void learn(const Demand& demand, double seconds);
};

}  // namespace sporkle::schedule
