#include "plan/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/math.hpp"

namespace sporkle::plan {
namespace {

std::int64_t resident_groups(const Workload& workload, const hal::Machine& machine) {
  if (workload.threads == 0) return 1;
  const auto register_bytes =
      static_cast<std::size_t>(workload.threads * workload.registers_per_thread) * sizeof(float);
  const std::size_t resident =
      std::min(machine.register_bytes / register_bytes,
               machine.near_bytes / std::max<std::size_t>(workload.shared_bytes, 1));
  return std::max<std::int64_t>(1, static_cast<std::int64_t>(resident));
}

// A factor. Even a few spills put loads from memory into a kernel's inner loop.
double slowdown_for_spills(const Workload& workload, const hal::Machine& machine) {
  const double used =
      as_double(workload.registers_per_thread) / as_double(machine.thread_registers);
  return used > 1 && has_few_registers(machine) ? 2 * used : 1;
}

}  // namespace

double predict_seconds(const Workload& workload, const hal::Machine& machine) {
  const std::int64_t per_core = ceil_div(workload.groups, machine.cores);
  const auto rounds = static_cast<double>(ceil_div(per_core, resident_groups(workload, machine)));

  // Idle cores take over a slow one's groups, all but the one that it has begun.
  const double groups = static_cast<double>(per_core) + machine.unevenness;
  const double arithmetic = groups * workload.operations / machine.lanes;
  const double traffic = groups * workload.bytes / machine.bytes_per_cycle;
  const double own_work =
      workload.threads == 0 ? 0 : workload.operations / static_cast<double>(workload.threads);
  const double waiting = rounds * ((workload.round_trips * machine.latency_cycles) + own_work);

  const bool is_cached = workload.footprint <= static_cast<double>(machine.shared_cache_bytes);
  const double memory = is_cached ? 0 : workload.footprint / machine.memory_bytes_per_second;

  // They overlap, but never perfectly: the largest dominates, and close rivals add to it.
  const double core = std::hypot(arithmetic, traffic, waiting) *
                      slowdown_for_spills(workload, machine) / machine.cycles_per_second;
  return machine.launch_seconds + std::hypot(core, memory);
}

Step make_step(hal::Source source, std::vector<Slot> bindings, const Workload& workload,
               const hal::Capabilities& device) {
  return {.source = std::move(source),
          .bindings = std::move(bindings),
          .groups = workload.groups,
          .predicted_seconds = predict_seconds(workload, device.machine),
          .registers = workload.registers_per_thread};
}

}  // namespace sporkle::plan
