#include "sporkle/probe.hpp"

#include "api/state.hpp"
#include "core/names.hpp"
#include "io/file.hpp"
#include "io/roofline.hpp"
#include "tune/probe/probe.hpp"
#include "tune/probe/store.hpp"

namespace sporkle {

std::string_view to_string(MemoryLocation location) {
  constexpr std::string_view kNames[] = {"unstated", "device", "system"};
  return name_of(location, kNames);
}

std::string_view to_string(Cause cause) {
  constexpr std::string_view kNames[] = {"software", "system-memory", "clock", "small-jobs"};
  return name_of(cause, kNames);
}

Probe probe(const Device& device, const ProbeOptions& options) {
  const tuning::Workbench& bench = detail::Access::state(device).tuner.bench();
  std::optional<Probe> result;
  if (options.reuse) result = probing::load_probe(*bench.cache, bench.device_key());
  if (!result) {
    result = probing::measure_device(bench, [&](std::string_view stage) {
      if (options.progress) options.progress(stage);
    });
    probing::store_probe(*bench.cache, bench.device_key(), *result);
  }
  result->device = device.info();
  result->verdict = probing::diagnose(*result);
  return *result;
}

void save_roofline(const std::filesystem::path& path, const Probe& probe,
                   std::span<const RooflinePoint> points) {
  io::write_text(path, io::roofline_svg(probe, points));
}

}  // namespace sporkle
