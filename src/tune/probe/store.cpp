#include "tune/probe/store.hpp"

#include <nlohmann/json.hpp>

namespace sporkle {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probe::WorkingSet, bytes, read_gbs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probe::Memory, name, location, holds_tensors, read_gbs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probe, peak_gflops, idle_gflops, matrix_gflops, cores,
                                   bandwidth_gbs, upload_gbs, download_gbs, launch_seconds,
                                   chained_launch_seconds, working_sets, memories)

namespace probing {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rating, flops, bytes_per_second, matrix_flops, cores)

namespace {

constexpr auto kSection = hal::DiskCache::Section::probes;

std::string key_of(const std::string& device_key) {
  return "probe 1\n" + device_key;
}

std::string rating_key_of(const std::string& device_key) {
  return "rating 1\n" + device_key;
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

std::optional<StoredRating> load_rating(hal::DiskCache& cache, const std::string& device_key) try {
  const std::optional<std::string> text = cache.load(kSection, rating_key_of(device_key));
  if (!text) return std::nullopt;
  const nlohmann::json json = nlohmann::json::parse(*text);
  return StoredRating{
      .rating = json.at("rating").get<Rating>(),
      .measurements = json.at("measurements").get<int>(),
      .measured_at = StoredRating::Clock::from_time_t(json.at("time").get<std::time_t>())};
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void store_rating(hal::DiskCache& cache, const std::string& device_key,
                  const StoredRating& stored) {
  const nlohmann::json json{{"rating", stored.rating},
                            {"measurements", stored.measurements},
                            {"time", StoredRating::Clock::to_time_t(stored.measured_at)}};
  cache.store(kSection, rating_key_of(device_key), json.dump());
}

}  // namespace probing
}  // namespace sporkle
