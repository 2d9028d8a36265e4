// A software GPU that passes for a real one of any speed. Kernels really run, but its clock is
// simulated: a launch takes its work over the device's rate, and time passes only as the host
// waits.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "device/backend.hpp"

namespace sporkle::testing {

struct MeteredGpu {
  DeviceKind kind = DeviceKind::integrated_gpu;
  int cores = 2;
  bool states_cores = false;
  double flops = 1e10;
  double matrix_flops = 1e9;
  double bytes_per_second = 4e9;
  /// Until it has been busy for so long, its arithmetic runs at a fifth of the rate.
  double idle_seconds = 0;

  /// The work of a launch is not taken from the cost model. A tiled product's sums have `depth`
  /// terms, and a thread of any other kernel does `thread_flops`.
  double depth = 1;
  std::atomic<double> thread_flops = 16;

  /// If it gives a byte, then after that shader four of the output's elements there are wrong.
  std::function<std::optional<std::size_t>(const hal::GlslSource&, std::size_t output_bytes)>
      spoils{};
  /// If it is set, only those launches are spoiled that it accepts.
  std::function<bool(const hal::GlslSource&, const hal::Launch&)> may_spoil{};
  std::string wrong_probe{};  ///< The probe's shader whose name begins so gives a wrong result.
  bool has_stuck_clock = false;
  std::size_t most_bytes = SIZE_MAX;  ///< A larger buffer of its own memory finds no room.
  std::function<void()> on_compiling{};

  std::atomic<double> longest_submission = 0;
  std::atomic<double> busy_seconds = 0;
  std::atomic<int> submissions = 0;
  std::atomic<int> openings = 0;
  std::atomic<int> ratings = 0;         ///< By the compilations of their loop of multiply-adds.
  std::atomic<int> matrix_kernels = 0;  ///< That were compiled, but for the probe's.

  /// On that backend's software device. It outlives the device.
  [[nodiscard]] hal::Adapter adapter(const std::string& backend, const hal::Options& options = {});
};

/// Zero if the shader has none of that name.
std::int64_t constant_of(const hal::GlslSource& source, std::string_view name);

}  // namespace sporkle::testing
