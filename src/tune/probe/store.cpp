#include "tune/probe/store.hpp"

#include <nlohmann/json.hpp>

namespace sporkle {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probe::WorkingSet, bytes, read_gbs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probe::Memory, name, location, holds_tensors, read_gbs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probe, peak_gflops, idle_gflops, matrix_gflops, cores,
                                   bandwidth_gbs, upload_gbs, download_gbs, launch_seconds,
                                   chained_launch_seconds, working_sets, memories)

namespace probing {
namespace {

constexpr auto kSection = hal::DiskCache::Section::probes;

std::string key_of(const std::string& device_key) {
  return "probe 1\n" + device_key;
}

}  // namespace

std::optional<Probe> load_probe(hal::DiskCache& cache, const std::string& device_key) try {
  const std::optional<std::string> text = cache.load(kSection, key_of(device_key));
  return text ? std::optional(nlohmann::json::parse(*text).get<Probe>()) : std::nullopt;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void store_probe(hal::DiskCache& cache, const std::string& device_key, const Probe& probe) {
  cache.store(kSection, key_of(device_key), nlohmann::json(probe).dump());
}

}  // namespace probing
}  // namespace sporkle
