// Turns a probe's figures into plain words.
#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "tune/probe/probe.hpp"
#include "tune/probe/traffic.hpp"

namespace sporkle::probing {
namespace {

using Text = std::optional<std::string>;

bool was_put_in_system_memory(const Probe& probe) {
  return std::ranges::count(probe.device.features, "device-memory") == 0;
}

Text software(const Probe& probe) {
  if (probe.device.kind != DeviceKind::software) return std::nullopt;
  return "This is a software rasteriser, not a GPU: its driver runs on the CPU, and more slowly "
         "than Sporkle's own code does there. Use the device cpu. If the machine has a GPU, its "
         "driver is missing or hidden.";
}

Text system_memory(const Probe& probe) {
  constexpr double kFarSlower = 3;
  const auto used = std::ranges::find_if(probe.memories, &Probe::Memory::holds_tensors);
  if (used == probe.memories.end()) return std::nullopt;
  const Probe::Memory& best =
      *std::ranges::max_element(probe.memories, {}, &Probe::Memory::read_gbs);
  if (best.location == Probe::Location::system || probe.device.kind == DeviceKind::integrated_gpu)
    return std::nullopt;
  // The probe's own buffers are allocated as tensors are, and may have spilled when `used` did not.
  // Only equal sizes compare: a large cache may hold the one and not the other.
  double gbs = 0;
  for (const Probe::WorkingSet& set : probe.working_sets) {
    if (set.bytes <= Traffic::kMemoryBytes) gbs = set.read_gbs;
  }
  if (used->read_gbs > 0) gbs = std::min(gbs, used->read_gbs);
  if (gbs * kFarSlower > best.read_gbs) return std::nullopt;

  return fmt::format(
      "Tensors sit in system RAM, across the bus: kernels read them at {:.0f} GB/s, and read "
      "\"{}\" at {:.0f}. {}",
      gbs, best.name, best.read_gbs,
      was_put_in_system_memory(probe)
          ? "Remove device-memory from SPORKLE_DISABLE."
          : "The card's own memory may be full; see what else is using it.");
}

Text busy(const Probe& probe, const std::optional<Probe>& earlier) {
  constexpr double kSlower = 0.75;
  if (!earlier || probe.peak_gflops > earlier->peak_gflops * kSlower) return std::nullopt;
  return fmt::format(
      "Under steady load it reaches only {:.0f}% of what an earlier probe found. Another program "
      "may "
      "be using it, or heat or a power limit may be holding its clock down.",
      100 * probe.peak_gflops / earlier->peak_gflops);
}

Text clock(const Probe& probe) {
  constexpr double kDropped = 0.8;
  if (probe.idle_gflops == 0 || probe.idle_gflops > probe.peak_gflops * kDropped)
    return std::nullopt;
  return fmt::format(
      "The clock drops when work is sparse: after 3 s of that, the same kernel ran at {:.0f}% of "
      "its speed. Steady work brings it back, so send work back to back, and warm up before "
      "timing.",
      100 * probe.idle_gflops / probe.peak_gflops);
}

// In the time of one launch the device could do this much, so a smaller job mostly waits.
std::string small_jobs(const Probe& probe, bool is_the_only_cause) {
  return fmt::format(
      "{} too small to fill it: one of under {:.0f} MFLOP, which spends longer on its launch "
      "({:.1f} us) than on arithmetic, or one with work for fewer than {:.0f} cores. Larger "
      "batches "
      "help.",
      is_the_only_cause ? "No fault was found. A job that is slow on this device is probably"
                        : "A job may also be",
      std::max(1.0, probe.peak_gflops * 1e3 * probe.launch_seconds), probe.launch_seconds * 1e6,
      std::max(probe.cores, 2.0));
}

}  // namespace

std::vector<Probe::Finding> diagnose(const Probe& probe, const std::optional<Probe>& earlier) {
  if (const Text text = software(probe)) return {{Probe::Cause::software, *text}};
  std::vector<Probe::Finding> findings;
  if (const Text text = system_memory(probe))
    findings.push_back({Probe::Cause::system_memory, *text});
  if (const Text text = busy(probe, earlier)) findings.push_back({Probe::Cause::busy, *text});
  if (const Text text = clock(probe)) findings.push_back({Probe::Cause::clock, *text});
  findings.push_back({Probe::Cause::small_jobs, small_jobs(probe, findings.empty())});
  return findings;
}

bool is_passing_state(const Probe& probe) {
  return std::ranges::any_of(probe.verdict, [&](const Probe::Finding& finding) {
    return finding.cause == Probe::Cause::busy ||
           (finding.cause == Probe::Cause::system_memory && !was_put_in_system_memory(probe));
  });
}

}  // namespace sporkle::probing
