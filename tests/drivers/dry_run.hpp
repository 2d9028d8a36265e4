// A device that compiles with a real driver and runs nothing, since nothing completes under a shim.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "device/backend.hpp"

namespace sporkle::testing {

/// A kernel, and what it took to compile.
struct Compiled {
  hal::GlslSource source;
  std::string digest;  ///< Of its text.
  hal::Statistics statistics;
  double seconds = 0;  ///< Of the CPU's time, when the disk cache did not have it.
  bool was_launched = false;
};

/// What a dry run's device has been asked to do. Thread-safe.
class Logbook {
 public:
  void add(const Compiled& kernel);
  /// The distinct kernels that were compiled or launched since the last call.
  std::vector<Compiled> take();

 private:
  std::mutex mutex_;
  std::vector<Compiled> kernels_;
};

/// Its memory stays as the host leaves it. Compiling throws if the driver counts no spills.
hal::Adapter dry_run(hal::Adapter real, const std::shared_ptr<hal::DiskCache>& cache,
                     Logbook& logbook);

/// For a program of such a device, as if it had been launched.
const Compiled& kernel_of(const hal::Program& program);

}  // namespace sporkle::testing
