#include "tune/probe/rating.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "tune/probe/brief.hpp"
#include "tune/probe/store.hpp"

namespace sporkle::probing {
namespace {

// How many times higher a figure must measure to count as higher, and not as noise.
constexpr double kClearly = 1.25;
// How far out a figure must be for no change of clock to explain it. An idle card's falls to a
// sixth.
constexpr double kSlack = 8;

double nearest_power_of_two(double value) {
  return std::exp2(std::round(std::log2(value)));
}

// A typical figure stands unless it is far out.
double snapped(double typical, double measured) {
  const double ratio = measured / typical;
  return ratio * kSlack > 1 && ratio < kSlack ? typical : typical * nearest_power_of_two(ratio);
}

// To three binary digits, as most real counts have: 5, 6, 7, 8, 10, 12, 14, 16, 20 and so on.
int rounded_cores(double cores) {
  const double step = std::max(std::exp2(std::floor(std::log2(cores)) - 2), 1.0);
  return static_cast<int>(std::max(std::round(cores / step) * step, 1.0));
}

}  // namespace

void set_cores(hal::Machine& machine, int cores) {
  machine.shared_cache_bytes = machine.shared_cache_bytes / machine.cores * cores;
  machine.memory_bytes_per_second *= as_double(cores) / machine.cores;
  machine.cores = cores;
}

void apply_matrix_speedup(double speedup, DeviceInfo& info, hal::Capabilities& device) {
  device.machine.matrix_speedup = std::max(speedup, 1.0);
  if (speedup >= kClearly || !device.matrix_units) return;
  device.slow_matrix_units = std::exchange(device.matrix_units, std::nullopt);
  std::erase(info.features, to_string(hal::Feature::matrix_units));
}

void apply(const Rating& rating, DeviceInfo& info, hal::Capabilities& device) {
  // Past this, feeding the matrix units is what limits a kernel.
  constexpr double kMostSpeedup = 8;
  hal::Machine& machine = device.machine;
  if (machine.cores_are_guessed) set_cores(machine, rounded_cores(std::max(rating.cores, 1.0)));
  machine.cycles_per_second = snapped(
      machine.cycles_per_second, machine.cycles_per_second * rating.flops / machine.peak_flops());
  machine.memory_bytes_per_second =
      snapped(machine.memory_bytes_per_second, rating.bytes_per_second);
  machine.slowdown = machine.peak_flops() / rating.flops;
  machine.is_unmeasured = false;
  const double speedup = rating.matrix_flops / rating.flops;
  apply_matrix_speedup(
      speedup < kClearly ? 1 : std::clamp(nearest_power_of_two(speedup), 2.0, kMostSpeedup), info,
      device);
}

Rating best_case(const DeviceInfo& info, const hal::Machine& machine) {
  hal::Machine best = machine;
  if (best.cores_are_guessed) set_cores(best, info.kind == DeviceKind::integrated_gpu ? 32 : 128);
  return {.flops = best.peak_flops(),
          .bytes_per_second = best.memory_bytes_per_second,
          .matrix_flops = best.peak_flops() * 8,
          .cores = as_double(best.cores)};
}

// After ten minutes, and then eight times as long each time, up to a month.
bool StoredRating::is_due(Clock::time_point now) const {
  const std::chrono::minutes rest(10 << (3 * std::clamp(measurements - 1, 0, 4)));
  return now < measured_at || now - measured_at >= rest;
}

// Figures that differ only by noise are kept, so that the same kernels are chosen. If one falls
// far, either measurement may be the bad one, so the next is due as soon as after a first.
void StoredRating::add(const Rating& latest, Clock::time_point now) {
  if (latest.flops > rating.flops * kClearly || latest.flops * kSlack < rating.flops)
    rating.cores = latest.cores;
  for (const auto figure : {&Rating::flops, &Rating::bytes_per_second, &Rating::matrix_flops}) {
    const bool has_fallen = latest.*figure * kSlack < rating.*figure;
    if (has_fallen) measurements = 0;
    if (has_fallen || latest.*figure > rating.*figure * kClearly) rating.*figure = latest.*figure;
  }
  ++measurements;
  measured_at = now;
}

void rate(const tuning::Workbench& bench) {
  DeviceInfo info = bench.runtime.info();
  hal::Capabilities device = bench.runtime.capabilities();
  if (!device.machine.is_unmeasured || device.only_compiles) return;
  std::optional<StoredRating> stored = load_rating(*bench.cache, bench.device_key());
  try {
    if (!stored || stored->is_due()) {
      StoredRating updated = stored.value_or(StoredRating());
      updated.add(measure_rating(bench));
      store_rating(*bench.cache, bench.device_key(), stored.emplace(updated));
    }
  } catch (const DeviceError& error) {
    // A lack of memory says nothing against an earlier rating, as a wrong result does.
    if (dynamic_cast<const OutOfMemoryError*>(&error) == nullptr) stored.reset();
    if (!stored)
      bench.warn(fmt::format("{} could not be measured, and is taken to be slow: {}", info.id,
                             error.what()));
  }
  if (stored) {
    apply(stored->rating, info, device);
  } else {
    apply_matrix_speedup(1, info, device);
  }
  bench.runtime.amend(std::move(info), std::move(device));
}

}  // namespace sporkle::probing
