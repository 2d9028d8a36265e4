#include "schedule/pace.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace sporkle::schedule {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pace, open_seconds, compile_seconds, call_seconds,
                                   seconds_per_byte, kernel_scale)

Pace Pace::initial(const hal::Adapter& adapter, const std::optional<Probe>& probe) {
  if (adapter.capabilities.is_host) return {.call_seconds = 2e-6, .seconds_per_byte = 3e-10};
  Pace pace{.open_seconds = 0.3,
            .compile_seconds = 1,
            .call_seconds = 4e-5,
            .seconds_per_byte = 7e-11,
            .kernel_scale = adapter.capabilities.machine.slowdown};
  if (probe) {
    pace.call_seconds = 3 * probe->launch_seconds;  // Up, run, and down.
    pace.seconds_per_byte = 2e-9 / (probe->upload_gbs + probe->download_gbs);
  }
  return pace;
}

std::optional<Pace> Pace::load(hal::DiskCache& cache, const std::string& key) try {
  const std::optional<std::string> text = cache.load(hal::DiskCache::Section::probes, key);
  return text ? std::optional(nlohmann::json::parse(*text).get<Pace>()) : std::nullopt;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void Pace::store(hal::DiskCache& cache, const std::string& key) const {
  cache.store(hal::DiskCache::Section::probes, key, nlohmann::json(*this).dump());
}

double Pace::predict(const Demand& demand) const {
  return call_seconds + demand.tuned_seconds + (demand.bytes * seconds_per_byte) +
         (demand.kernel_seconds * kernel_scale);
}

void Pace::learn(const Demand& demand, double seconds) {
  // Half of the way, and no further than a factor of two: the machine may only be busy for now.
  const double predicted = predict(demand);
  const double step = std::sqrt(std::clamp(seconds / predicted, 0.25, 4.0));
  call_seconds *= std::pow(step, call_seconds / predicted);
  seconds_per_byte *= std::pow(step, demand.bytes * seconds_per_byte / predicted);
  kernel_scale *= std::pow(step, demand.kernel_seconds * kernel_scale / predicted);
}

}  // namespace sporkle::schedule
