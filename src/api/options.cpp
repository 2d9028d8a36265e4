#include "api/options.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core/error.hpp"
#include "core/text.hpp"
#include "os/cpu.hpp"
#include "os/process.hpp"

namespace sporkle::detail {
namespace {

constexpr int kMaxThreads = 4096;

std::optional<int> parse_threads(std::string_view text) {
  const auto threads = parse_number<int>(text);
  return threads && *threads >= 1 && *threads <= kMaxThreads ? threads : std::nullopt;
}

struct Ranks {
  std::optional<int> local_rank{};
  int local_ranks = 1;
};

// A launcher comes before those within whose job it may run, and whose variables it passes on.
Ranks find_ranks() {
  constexpr std::pair<const char*, const char*> kRankAndCount[] = {
      {"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
      {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
      {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
      {"MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
      {"PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"},
      {"SLURM_LOCALID", ""}};
  for (const auto& [rank_name, count_name] : kRankAndCount) {
    if (const auto rank = parse_number<int>(os::environment(rank_name)); rank && *rank >= 0)
      return {rank, std::max(parse_number<int>(os::environment(count_name)).value_or(1), 1)};
  }
  return {};
}

std::optional<int> resolve_local_rank(std::optional<int> requested) {
  if (requested.value_or(0) < 0)
    fail("the local rank cannot be negative; got {}", requested.value_or(0));
  return requested ? requested : find_ranks().local_rank;
}

int resolve_threads(int requested) {
  const std::string text =
      requested != 0 ? std::to_string(requested) : os::environment("SPORKLE_THREADS");
  if (!text.empty()) {
    if (const auto threads = parse_threads(text)) return *threads;
    fail("{} must be a number from 1 to {}; got '{}'",
         requested != 0 ? "the thread count" : "SPORKLE_THREADS", kMaxThreads, text);
  }
  // OpenMP's variable lists a count per level of nesting. It is not ours to refuse.
  const std::vector<std::string> levels = split(os::environment("OMP_NUM_THREADS"), ',');
  const auto threads = levels.empty() ? std::nullopt : parse_threads(levels.front());
  return threads ? *threads : os::usable_cpus(find_ranks().local_ranks);
}

// Absolute, since the program may change its working folder. Empty if the user has no home.
std::filesystem::path resolve_cache_dir(std::filesystem::path folder) {
  if (folder.empty()) folder = os::environment("SPORKLE_CACHE_DIR");
  std::error_code no_working_folder;
  if (!folder.empty()) return std::filesystem::absolute(folder, no_working_folder);
  const std::filesystem::path caches = os::environment("XDG_CACHE_HOME");
  if (caches.is_absolute()) return caches / "sporkle";
  const std::filesystem::path home = os::environment("HOME");
  return home.is_absolute() ? home / ".cache/sporkle" : folder;
}

}  // namespace

std::string resolve_device(const ContextOptions& options) {
  return options.device.empty() ? os::environment("SPORKLE_DEVICE") : options.device;
}

Warn resolve_warn(const ContextOptions& options) {
  if (options.on_warning) return options.on_warning;
  return [](std::string_view message) {
    static_cast<void>(std::fputs(fmt::format("sporkle: warning: {}\n", message).c_str(), stderr));
  };
}

hal::Options resolve(const ContextOptions& options) {
  hal::Options resolved{.threads = resolve_threads(options.threads),
                        .cache = std::make_shared<hal::DiskCache>(
                            resolve_cache_dir(options.cache_dir), resolve_warn(options)),
                        .local_rank = resolve_local_rank(options.local_rank),
                        .amd_compiler = os::environment("SPORKLE_AMD_CLANG"),
                        .amd_dump = os::environment("SPORKLE_AMD_DUMP")};
  for (const char* const variable : {"CC", "SPORKLE_CC"}) {
    if (!split(os::environment(variable), ' ').empty())
      resolved.c_compiler = os::environment(variable);
  }
  for (const std::string& name :
       options.disable.empty() ? split(os::environment("SPORKLE_DISABLE"), ',') : options.disable) {
    resolved.disabled.insert(hal::parse_feature(name));
  }
  return resolved;
}

}  // namespace sporkle::detail
