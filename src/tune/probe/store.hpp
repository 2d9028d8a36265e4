// Probes and ratings in the disk cache, by tuning::device_key. Only figures are kept.
#pragma once

#include <optional>
#include <string>

#include "device/disk_cache.hpp"
#include "sporkle/probe.hpp"
#include "tune/probe/rating.hpp"

namespace sporkle::probing {

std::optional<Probe> load_probe(hal::DiskCache& cache, const std::string& device_key);
void store_probe(hal::DiskCache& cache, const std::string& device_key, const Probe& probe);

std::optional<StoredRating> load_rating(hal::DiskCache& cache, const std::string& device_key);
void store_rating(hal::DiskCache& cache, const std::string& device_key, const StoredRating& stored);

}  // namespace sporkle::probing
