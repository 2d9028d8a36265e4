// What Sporkle reports about a job: how it would run, whether it was right, and how long it took.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sporkle/types.hpp"

namespace sporkle {

/// One way to run a job.
struct Choice {
  std::string algorithm;
  std::string configuration;  ///< Tile sizes and the like, for people to read.
};

struct Explanation {
  /// An algorithm's best configuration, or the reason why it does not apply.
  struct Alternative {
    Choice choice;
    double predicted_seconds = 0;
    std::string refusal;
  };

  /// A device that "auto" weighed for a call from host array to host array.
  struct DeviceForecast {
    std::string device;
    double call_seconds = 0;      ///< Transfers included.
    double start_up_seconds = 0;  ///< Opening, compiling and sending weights, if still to do.
    bool measured = false;        ///< Whether the call's time was seen, and not predicted.
    std::string refusal;          ///< Why it cannot run the job, if it cannot.
  };
  /// The best kernel's time, were the data in this layout.
  struct LayoutForecast {
    Layout layout = Layout::nchw;
    double predicted_seconds = 0;
  };

  std::string device;  ///< A DeviceInfo::id.
  Choice choice;
  std::string reason;
  std::vector<Alternative> alternatives;
  bool tuned = false;  ///< Whether the choice was measured, and not predicted.
  std::vector<DeviceForecast>
      devices{};  ///< Empty, as is the next, unless "auto" chose the device.
  std::string device_reason{};
  std::vector<LayoutForecast> layouts{};
};

/// A whole output compared with the float64 reference; see docs/accuracy.md.
struct Check {
  double error = 0;
  double tolerance = 0;

  /// Outputs that are NaN or infinite where the reference is not, or the other way round.
  std::int64_t non_finite_mismatches = 0;
  std::int64_t non_finite_outputs = 0;  ///< Rightly so or not.

  [[nodiscard]] bool passed() const {
    return tolerance > 0 && error <= tolerance && non_finite_mismatches == 0;
  }
};

/// A checked timing; docs/performance.md gives the method.
struct Measurement {
  Choice choice;
  Check check;  ///< Of the timed kernel's output. If it failed, the times mean nothing.

  double seconds = 0;  ///< The median run on resident data, by the device's clock.
  double spread = 0;   ///< The samples' interquartile range, as a fraction of the median.
  int samples = 0;
  double upload_seconds = 0;    ///< The input, from a host array to the device.
  double download_seconds = 0;  ///< The output, from the device to a host array.

  double flop_count = 0;  ///< Of the direct algorithm, per run.
  double byte_count = 0;  ///< The least that a run must move: each operand once.

  [[nodiscard]] double gflops() const { return seconds > 0 ? flop_count / seconds / 1e9 : 0; }
};

}  // namespace sporkle
