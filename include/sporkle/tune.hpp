// Finding the fastest way to run a job by measuring. What is found is kept on disk, and every later
// plan for the same job on the same kind of device uses it.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "sporkle/bench.hpp"
#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/report.hpp"

namespace sporkle {

struct TuneOptions {
  /// The budget for the whole call. A measurement that has begun is finished.
  double seconds = 60;

  /// Called between steps, on the caller's thread, with the fraction done. Returning false stops
  /// the search and keeps what was found.
  std::function<bool(double done)> progress{};
};

struct TuneResult {
  Choice choice;
  double seconds = 0;  ///< Per run. Zero if the job has not been measured.
  int measured = 0;  ///< Candidates that this call tried. Those already known are not tried again.
  bool complete = false;  ///< If not, tuning again goes on from here.
  bool saved =
      true;  ///< If not, the cache would not take it, and it lasts only as long as the context.
};

/// A result for each layer. A layer that names an algorithm is tuned within that one.
SPORKLE_API std::vector<TuneResult> tune(const Device& device, std::span<const BenchLayer> layers,
                                         const TuneOptions& options = {});

}  // namespace sporkle
