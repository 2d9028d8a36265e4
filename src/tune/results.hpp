// Tuning results: in the cache, and in the file that carries them to other machines. Users keep
// both, so every release must read what earlier ones wrote; docs/tuning.md has the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "device/disk_cache.hpp"
#include "plan/operation.hpp"
#include "sporkle/report.hpp"

namespace sporkle::tuning {

struct Subject {
  std::string device;
  std::string job;

  auto operator<=>(const Subject&) const = default;
};

struct Result {
  Choice winner;  ///< Its whole output was checked. Empty while nothing has been right.
  double seconds = 0;
  std::set<std::string> tried;  ///< Candidates, as label() spells them.
  std::set<std::string> wrong;  ///< Those of them that gave a wrong result.
  std::string release;          ///< Another release's kernels may have another winner.
  std::string bucket{};  ///< As bucket_name() spells it. Without one, it holds only for its job.
};

/// `algorithm` is the one that the job is restricted to, if any.
Subject subject_of(const std::string& device_key, const plan::Operation& operation,
                   std::string_view algorithm);

/// Names the jobs that a result for this one serves too.
std::string bucket_name(const plan::Operation& operation, std::string_view algorithm);

std::string label(const Choice& choice);

/// Null if absent. A stored winner is only ever looked up, so a result from elsewhere cannot make
/// up a kernel. A parameter that it does not mention, being from an earlier release, is left to the
/// order of the candidates.
const plan::Candidate* find(const std::vector<plan::Candidate>& candidates, const Choice& winner);

/// The candidate of the winner's algorithm that is most like it, for a job of another size.
const plan::Candidate* find_nearest(const std::vector<plan::Candidate>& candidates,
                                    const Choice& winner);

/// Which results a device has, so that a new size need not ask the disk.
struct Catalogue {
  std::set<std::string> jobs;
  std::map<std::string, std::string> buckets;  ///< A job of each.

  void add(const std::string& job, const Result& result);
};

Catalogue load_catalogue(hal::DiskCache& cache, const std::string& device_key);

/// Rises whenever this process stores a result, or tries to.
std::uint64_t results_stored();

std::optional<Result> load_result(hal::DiskCache& cache, const Subject& subject);
bool store_result(hal::DiskCache& cache, const Subject& subject, const Result& result);

/// These return how many results there were. An import that is refused changes nothing, and none
/// replaces a result of this release for which more was tried.
std::int64_t export_results(hal::DiskCache& cache, const std::filesystem::path& path);
std::int64_t import_results(hal::DiskCache& cache, const std::filesystem::path& path);

}  // namespace sporkle::tuning
