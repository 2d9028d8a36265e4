// Measuring what a device can do, and saying what holds it back; see docs/probe.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/report.hpp"

namespace sporkle {

/// Every kernel that was timed had its whole output checked. A gigabyte is 10^9 bytes.
struct Probe {
  /// Where a driver says that some memory is.
  enum class Location : std::uint8_t { unstated, device, system };
  /// Why a device may be slow.
  enum class Cause : std::uint8_t { software, system_memory, busy, clock, small_jobs };

  struct WorkingSet {
    std::uint64_t bytes = 0;
    double read_gbs = 0;
  };
  /// One of the driver's ways of allocating.
  struct Memory {
    std::string name;
    Location location = Location::unstated;
    bool holds_tensors = false;
    double read_gbs = 0;  ///< By a kernel. Zero if the driver had no room.
  };
  struct Finding {
    Cause cause = Cause::small_jobs;
    std::string text;
  };

  DeviceInfo device;
  double peak_gflops = 0;    ///< float32 multiply-adds, under steady load.
  double idle_gflops = 0;    ///< The same after seconds of sparse work. Zero on the CPU.
  double matrix_gflops = 0;  ///< float16 products with float32 sums. Zero without matrix units.
  double cores = 0;          ///< How many workgroups run side by side at full speed.
  double bandwidth_gbs = 0;  ///< Read plus written, by a kernel that copies a large buffer.
  double upload_gbs = 0;     ///< From a host array to a tensor.
  double download_gbs = 0;
  double launch_seconds = 0;          ///< From submitting a tiny kernel to knowing that it is done.
  double chained_launch_seconds = 0;  ///< What one more adds to the same submission.
  std::vector<WorkingSet> working_sets;
  std::vector<Memory> memories;  ///< Empty on the CPU.
  std::vector<Finding> verdict;  ///< At least one, the gravest first.
};

SPORKLE_API std::string_view to_string(Probe::Location location);
SPORKLE_API std::string_view to_string(Probe::Cause cause);

struct ProbeOptions {
  /// Returns the cache's result for this device and driver, if there is one.
  bool use_cached = false;
  /// Called on the caller's thread with the name of each stage. Throw from it to stop.
  std::function<void(std::string_view stage)> progress{};
};

/// Takes several seconds. The result is cached, and steers devices that are opened later. With
/// "auto" it measures the best real GPU, however slow, or the CPU if there is none.
SPORKLE_API Probe probe(const Device& device, const ProbeOptions& options = {});

struct RooflinePoint {
  std::string name;
  Measurement measurement;  ///< Left out if its check failed.
};

/// Draws the device's roofline, with the points on it, as SVG. The file is replaced whole or not at
/// all.
SPORKLE_API void save_roofline(const std::filesystem::path& path, const Probe& probe,
                               std::span<const RooflinePoint> points = {});

}  // namespace sporkle
