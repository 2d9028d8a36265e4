// Predicts a launch's time, for CPUs and GPUs alike; docs/architecture.md explains the model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device/capabilities.hpp"
#include "plan/recipe.hpp"

namespace sporkle::plan {

/// A launch, described by one of its workgroups.
struct Workload {
  std::int64_t groups = 0;

  /// Multiply-adds, padding included, plus whatever else keeps a lane from doing one.
  double operations = 0;

  /// Moved between the core and the cache that all cores share.
  double bytes = 0;

  /// Loads that each wait for the one before.
  double round_trips = 0;
  /// The distinct bytes that the whole launch touches. Past the shared cache, they come from
  /// memory.
  double footprint = 0;

  // What a GPU workgroup occupies, which decides how many share a core and hide each other's waits.
  std::int64_t threads = 0;
  std::int64_t registers_per_thread = 0;
  std::size_t shared_bytes = 0;
};

/// Kernels' costs were measured, spills and all, where a thread has 255 registers. On a GPU with
/// fewer, a workload that passes the budget is charged for it.
constexpr bool has_few_registers(const hal::Machine& machine) {
  return machine.thread_registers < hal::kNvidiaThreadRegisters;
}

double predict_seconds(const Workload& workload, const hal::Machine& machine);

Step make_step(hal::Source source, std::vector<Slot> bindings, const Workload& workload,
               const hal::Capabilities& device);

}  // namespace sporkle::plan
