#include "tune/results.hpp"

#include <atomic>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "core/text.hpp"
#include "io/file.hpp"
#include "io/json.hpp"
#include "tune/bucket.hpp"

namespace sporkle::tuning {
namespace {

using Json = nlohmann::json;
using Section = hal::DiskCache::Section;

constexpr std::string_view kFormat = "sporkle-tuning";
constexpr int kVersion = 1;  // Of the file. Fields that may be absent need no new one.

std::atomic<std::uint64_t> stores = 0;

std::string key_of(const Subject& subject) {
  return fmt::format("1\n{}\n{}", subject.device, subject.job);
}

std::string text_of(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// Both throw Json::exception.
Subject subject_in(const Json& json) {
  return {json.at("device").get<std::string>(), json.at("job").get<std::string>()};
}

Result result_in(const Json& json) {
  return {{json.at("algorithm").get<std::string>(), json.at("configuration").get<std::string>()},
          json.at("seconds").get<double>(),
          json.at("tried").get<std::set<std::string>>(),
          json.at("wrong").get<std::set<std::string>>(),
          json.at("release").get<std::string>(),
          json.value("bucket", "")};
}

std::optional<Result> parse_result(const std::string& text) try {
  return result_in(Json::parse(text));
} catch (const Json::exception&) {
  return std::nullopt;
}

std::string restricted(const std::string& job, std::string_view algorithm) {
  return algorithm.empty() ? job : fmt::format("{} only={}", job, algorithm);
}

// Its name points into the setting.
std::optional<plan::Configuration::Parameter> parameter_in(std::string_view setting) {
  const std::size_t equals = setting.find('=');
  const auto value = parse_number<std::int64_t>(setting.substr(equals + 1));
  if (!value) return std::nullopt;
  return plan::Configuration::Parameter{setting.substr(0, equals), *value};
}

std::vector<std::pair<Subject, Result>> read_file(const std::filesystem::path& path) {
  io::InputFile file(path);
  const Json json = io::read_json(file, 256 * kMiB);
  if (!json.contains("format") || json["format"] != std::string(kFormat)) {
    fail("this is not a file from `sporkle cache export`");
  }
  std::vector<std::pair<Subject, Result>> results;
  try {
    if (json.at("version") != kVersion) {
      fail("this release reads tuning files of version {}; got {:.20}", kVersion,
           json["version"].dump());
    }
    for (const Json& each : json.at("results").get<std::vector<Json>>()) {
      results.emplace_back(subject_in(each), result_in(each));
      if (results.back().second.seconds < 0)
        fail("the file is damaged at result {}: its time is negative", results.size());
    }
  } catch (const Json::exception& error) {
    fail("the file is damaged at result {}: {}", results.size() + 1, io::explanation_of(error));
  }
  return results;
}

// What either found to be wrong is remembered, and does not win if the other's winner can.
Result merged(const Result& own, const Result& imported) {
  const bool own_is_better = own.release == SPORKLE_VERSION &&
                             own.tried.size() > imported.tried.size() &&
                             !imported.wrong.contains(label(own.winner));
  Result result = own_is_better || own.wrong.contains(label(imported.winner)) ? own : imported;
  for (const Result* const each : {&own, &imported})
    result.wrong.insert(each->wrong.begin(), each->wrong.end());
  result.wrong.erase(label(result.winner));  // Each ruled out the other's; this machine's stands.
  return result;
}

}  // namespace

Subject subject_of(const std::string& device_key, const plan::Operation& operation,
                   std::string_view algorithm) {
  return {device_key, restricted(operation.key(), algorithm)};
}

std::string bucket_name(const plan::Operation& operation, std::string_view algorithm) {
  return restricted(
      fmt::format("{} up to {}", operation.form(), fmt::join(bucket_of(operation.extents()), "x")),
      algorithm);
}

const plan::Candidate* find(const std::vector<plan::Candidate>& candidates, const Choice& winner) {
  const std::vector<std::string> settings = split(winner.configuration, ' ');
  const auto found = std::ranges::find_if(candidates, [&](const plan::Candidate& candidate) {
    const auto is_set = [&](std::string_view setting) {
      const auto parameter = parameter_in(setting);
      return parameter && std::ranges::count(candidate.configuration.parameters, *parameter) > 0;
    };
    return candidate.algorithm == winner.algorithm && std::ranges::all_of(settings, is_set);
  });
  return found != candidates.end() ? &*found : nullptr;
}

const plan::Candidate* find_nearest(const std::vector<plan::Candidate>& candidates,
                                    const Choice& winner) {
  const std::vector<std::string> settings = split(winner.configuration, ' ');
  plan::Configuration wanted;
  for (const std::string& setting : settings) {
    if (const auto parameter = parameter_in(setting)) wanted.parameters.push_back(*parameter);
  }
  const plan::Candidate* nearest = nullptr;
  double least = std::numeric_limits<double>::infinity();
  for (const plan::Candidate& candidate : candidates) {
    if (candidate.algorithm != winner.algorithm || !candidate.configuration.has_names_of(wanted))
      continue;
    double distance = 0;
    for (const auto& [name, value] : candidate.configuration.parameters)
      distance += std::abs(std::log(as_double(value) / as_double(wanted[name])));
    if (distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest;
}

void Catalogue::add(const std::string& job, const Result& result) {
  jobs.insert(job);
  if (result.bucket.empty() || result.winner.algorithm.empty()) return;
  std::string& chosen = buckets[result.bucket];
  chosen = std::max(chosen, job);  // The same one, in whatever order they come.
}

Catalogue load_catalogue(hal::DiskCache& cache, const std::string& device_key) try {
  Catalogue catalogue;
  const std::string prefix = key_of({device_key, ""});
  for (const hal::DiskCache::Entry& entry : cache.entries(Section::tuning)) {
    if (!entry.key.starts_with(prefix)) continue;
    if (const std::optional<Result> result = parse_result(entry.value))
      catalogue.add(entry.key.substr(prefix.size()), *result);
  }
  return catalogue;
} catch (const DeviceError&) {  // Nor would a section that cannot be listed give any result.
  return {};
}

std::uint64_t results_stored() {
  return stores;
}

std::string label(const Choice& choice) {
  return choice.configuration.empty() ? choice.algorithm
                                      : choice.algorithm + ' ' + choice.configuration;
}

std::optional<Result> load_result(hal::DiskCache& cache, const Subject& subject) {
  const std::optional<std::string> text = cache.load(Section::tuning, key_of(subject));
  return text ? parse_result(*text) : std::nullopt;
}

bool store_result(hal::DiskCache& cache, const Subject& subject, const Result& result) {
  Json json{{"device", subject.device},
            {"job", subject.job},
            {"algorithm", result.winner.algorithm},
            {"configuration", result.winner.configuration},
            {"seconds", result.seconds},
            {"tried", result.tried},
            {"wrong", result.wrong},
            {"release", result.release}};
  if (!result.bucket.empty()) json["bucket"] = result.bucket;
  const bool is_kept = cache.store(Section::tuning, key_of(subject), text_of(json));
  ++stores;
  return is_kept;
}

std::int64_t export_results(hal::DiskCache& cache, const std::filesystem::path& path) {
  Json results = Json::array();
  for (const hal::DiskCache::Entry& entry : cache.entries(Section::tuning)) {
    Json result = Json::parse(entry.value, nullptr, /*allow_exceptions=*/false);
    if (entry.key.starts_with("1\n") && result.is_object()) results.push_back(std::move(result));
  }
  io::write_bytes(
      path, text_of({{"format", kFormat}, {"version", kVersion}, {"results", results}}, 1) + '\n');
  return std::ssize(results);
}

std::int64_t import_results(hal::DiskCache& cache, const std::filesystem::path& path) {
  const auto results = io::about(path, [&] { return read_file(path); });
  for (const auto& [subject, result] : results) {
    const std::optional<Result> own = load_result(cache, subject);
    if (!store_result(cache, subject, own ? merged(*own, result) : result)) {
      fail<DeviceError>("cannot import {}: there is no cache that can be written", path.string());
    }
  }
  return std::ssize(results);
}

}  // namespace sporkle::tuning
