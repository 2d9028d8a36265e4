#include "sporkle/probe.hpp"

#include "core/names.hpp"
#include "io/file.hpp"
#include "io/roofline.hpp"
#include "runtime/context.hpp"
#include "tune/probe/probe.hpp"
#include "tune/probe/store.hpp"

namespace sporkle {

std::string_view to_string(Probe::Location location) {
  constexpr std::string_view kNames[] = {"unstated", "device", "system"};
  return name_of(location, kNames);
}

std::string_view to_string(Probe::Cause cause) {
  constexpr std::string_view kNames[] = {"software", "system-memory", "busy", "clock",
                                         "small-jobs"};
  return name_of(cause, kNames);
}

Probe probe(const Device& device, const ProbeOptions& options) {
  Device measured = device;
  if (detail::ContextState* const automatic = detail::Access::automatic(device)) {
    const std::vector<const hal::Adapter*> gpus = automatic->registry().gpus();
    measured = automatic->open(gpus.empty() ? automatic->registry().host() : *gpus.front());
  }
  const tuning::Workbench& bench = detail::Access::state(measured).tuner.bench();
  const std::optional<Probe> earlier = probing::load_probe(*bench.cache, bench.device_key());
  const bool measures = !options.use_cached || !earlier;
  const auto announce = [&](std::string_view stage) {
    if (options.progress) options.progress(stage);
  };

  Probe result = measures ? probing::measure_device(bench, announce) : *earlier;
  result.device = measured.info();
  result.verdict = probing::diagnose(result, earlier);
  if (measures && !probing::is_passing_state(result))
    probing::store_probe(*bench.cache, bench.device_key(), result);
  return result;
}

void save_roofline(const std::filesystem::path& path, const Probe& probe,
                   std::span<const RooflinePoint> points) {
  if (path.extension() != ".svg")
    fail("{}: the name of a roofline must end in .svg", path.string());
  io::write_bytes(path, io::roofline_svg(probe, points));
}

}  // namespace sporkle
