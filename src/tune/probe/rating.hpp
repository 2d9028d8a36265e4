// A GPU's rating: the few figures that its first use measures, and what follows from them.
//
// No graphics API says how fast a device is, and an integrated GPU may have 10 GFLOP/s or 10,000.
// `sporkle probe` measures far more, in seconds, and its result takes the rating's place.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "device/capabilities.hpp"
#include "tune/workbench.hpp"

namespace sporkle::probing {

struct Rating {
  double flops = 0;             ///< Of float32 multiply-adds.
  double bytes_per_second = 0;  ///< Read plus written.
  double matrix_flops = 0;      ///< Zero if there are no matrices, or they do not work.
  double cores = 0;             ///< It counts only where the driver does not say.
};

/// Puts the rating into capabilities that are still as the backend gave them. Matrix units that are
/// not clearly faster than the lanes go unused.
void apply(const Rating& rating, DeviceInfo& info, hal::Capabilities& device);

/// Two parts of that. The figures that are typical for each core follow the count.
void set_cores(hal::Machine& machine, int cores);
void apply_matrix_speedup(double speedup, DeviceInfo& info, hal::Capabilities& device);

/// The best that an unmeasured GPU may prove to be. "auto" measures it only if that would win.
Rating best_case(const DeviceInfo& info, const hal::Machine& machine);

/// A rating as the disk keeps it. The device may have been busy, or its clock low, so it is
/// measured again, ever more seldom, and the best figures stand unless a later one is far lower.
struct StoredRating {
  using Clock = std::chrono::system_clock;

  Rating rating;
  int measurements = 0;
  Clock::time_point measured_at;

  [[nodiscard]] bool is_due(Clock::time_point now = Clock::now()) const;
  /// Takes one more measurement into account.
  void add(const Rating& latest, Clock::time_point now = Clock::now());
};

/// For a device that has just been opened. If it is unmeasured, this gives it the stored rating,
/// measuring first if none is there or one is due. After a failure it warns, and the device stays
/// slow.
void rate(const tuning::Workbench& bench);

}  // namespace sporkle::probing
