#include "tune/probe/probe.hpp"

#include <algorithm>
#include <cmath>

#include "sporkle/error.hpp"
#include "tune/measure.hpp"
#include "tune/probe/arithmetic.hpp"
#include "tune/probe/rating.hpp"
#include "tune/probe/traffic.hpp"

namespace sporkle::probing {

Probe measure_device(const tuning::Workbench& bench,
                     const std::function<void(std::string_view)>& announce) {
  Probe probe;
  probe.device = bench.runtime.info();
  Rig rig(bench);

  announce("arithmetic");
  Traffic traffic(rig);  // First, since the clock falls while the host makes its data.
  Arithmetic arithmetic(rig);
  probe.peak_gflops = arithmetic.peak_flops() / 1e9;
  try {
    probe.matrix_gflops = matrix_flops(rig) / 1e9;
  } catch (const DeviceError& error) {
    bench.warn(std::string("the matrix units were not measured: ") + error.what());
  }

  announce("launches");
  traffic.measure_launches(probe);
  const double core_gflops = arithmetic.one_core_flops(probe.chained_launch_seconds) / 1e9;
  probe.cores = std::max(1.0, probe.peak_gflops / core_gflops);

  announce("copies");
  traffic.measure_copies(probe);
  announce("working sets");
  probe.working_sets = traffic.working_sets();
  announce("kinds of memory");
  probe.memories = traffic.memories();

  if (tuning::has_own_clock(probe.device.kind)) {
    announce("idling");
    probe.idle_gflops = arithmetic.idle_flops() / 1e9;
  }
  return probe;
}

void calibrate(const Probe& probe, DeviceInfo& info, hal::Capabilities& device) {
  constexpr double kCached = 1.3;  // Times the rate of the largest working set.
  hal::Machine& machine = device.machine;
  machine.is_unmeasured = false;
  machine.slowdown = 1;
  if (machine.cores_are_guessed) set_cores(machine, static_cast<int>(std::lround(probe.cores)));
  machine.cycles_per_second *= probe.peak_gflops * 1e9 / machine.peak_flops();
  if (info.kind != DeviceKind::software)
    apply_matrix_speedup(probe.matrix_gflops / probe.peak_gflops, info, device);
  machine.launch_seconds = probe.chained_launch_seconds;
  machine.memory_bytes_per_second = probe.bandwidth_gbs * 1e9;
  for (const Probe::WorkingSet& set : probe.working_sets) {
    if (set.read_gbs >= probe.working_sets.back().read_gbs * kCached) {
      machine.shared_cache_bytes = set.bytes;
    }
  }
}

}  // namespace sporkle::probing
