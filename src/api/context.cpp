#include "sporkle/context.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "api/context_state.hpp"
#include "core/cpu_count.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "schedule/backends.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle {
namespace {

constexpr int kMaxThreads = 4096;

// This is the only place that reads the environment.
std::string environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<int> parse_threads(std::string_view text) {
  const auto threads = parse_number<int>(text);
  return threads && *threads >= 1 && *threads <= kMaxThreads ? threads : std::nullopt;
}

struct Launch {
  std::optional<int> local_rank{};
  int local_ranks = 1;
};

// A launcher comes before those within whose job it may run, and whose variables it passes on.
Launch find_launch() {
  constexpr std::pair<const char*, const char*> kRankAndCount[] = {
      {"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
      {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
      {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
      {"MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
      {"PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"},
      {"SLURM_LOCALID", ""}};
  for (const auto& [rank_name, count_name] : kRankAndCount) {
    if (const auto rank = parse_number<int>(environment(rank_name)); rank && *rank >= 0)
      return {rank, std::max(parse_number<int>(environment(count_name)).value_or(1), 1)};
  }
  return {};
}

std::optional<int> resolve_local_rank(std::optional<int> requested) {
  if (requested.value_or(0) < 0)
    fail("the local rank cannot be negative; got {}", requested.value_or(0));
  return requested ? requested : find_launch().local_rank;
}

int resolve_threads(int requested) {
  const std::string text =
      requested != 0 ? std::to_string(requested) : environment("SPORKLE_THREADS");
  if (!text.empty()) {
    if (const auto threads = parse_threads(text)) return *threads;
    fail("{} must be a number from 1 to {}; got '{}'",
         requested != 0 ? "the thread count" : "SPORKLE_THREADS", kMaxThreads, text);
  }
  // OpenMP's variable lists a count per level of nesting. It is not ours to refuse.
  const std::vector<std::string> levels = split(environment("OMP_NUM_THREADS"), ',');
  const auto threads = levels.empty() ? std::nullopt : parse_threads(levels.front());
  return threads ? *threads : usable_cpus(find_launch().local_ranks);
}

// Absolute, since the program may change its working folder. Empty if the user has no home.
std::filesystem::path resolve_cache_dir(std::filesystem::path folder) {
  if (folder.empty()) folder = environment("SPORKLE_CACHE_DIR");
  std::error_code no_working_folder;
  if (!folder.empty()) return std::filesystem::absolute(folder, no_working_folder);
  const std::filesystem::path caches = environment("XDG_CACHE_HOME");
  if (caches.is_absolute()) return caches / "sporkle";
  const std::filesystem::path home = environment("HOME");
  return home.is_absolute() ? home / ".cache/sporkle" : folder;
}

Warn resolve_warn(const Warn& warn) {
  if (warn) return warn;
  return [](std::string_view message) {
    static_cast<void>(std::fputs(fmt::format("sporkle: warning: {}\n", message).c_str(), stderr));
  };
}

hal::Options resolve(const ContextOptions& options, const Warn& warn) {
  hal::Options resolved{
      .threads = resolve_threads(options.threads),
      .cache = std::make_shared<hal::DiskCache>(resolve_cache_dir(options.cache_dir), warn),
      .local_rank = resolve_local_rank(options.local_rank)};
  for (const char* const variable : {"CC", "SPORKLE_CC"}) {
    if (!split(environment(variable), ' ').empty()) resolved.c_compiler = environment(variable);
  }
  for (const std::string& name :
       options.disable.empty() ? split(environment("SPORKLE_DISABLE"), ',') : options.disable) {
    resolved.disabled.insert(hal::parse_feature(name));
  }
  return resolved;
}

}  // namespace

struct Context::Impl {
  std::string default_device;
  std::shared_ptr<detail::ContextState> state;
};

Context::Context(const ContextOptions& options) {
  const Warn warn = resolve_warn(options.on_warning);
  const hal::Options resolved = resolve(options, warn);
  impl_ = std::make_shared<Impl>(
      options.device.empty() ? environment("SPORKLE_DEVICE") : options.device,
      make_process_local<detail::ContextState>(schedule::all_backends(resolved), resolved, warn));
}

std::vector<BackendInfo> Context::backends() const {
  return impl_->state->registry().describe();
}

Device Context::device(std::string_view name) const {
  detail::ContextState& state = *impl_->state;
  if (name != "auto") return state.open(state.registry().find(name));
  const std::string& preset = impl_->default_device;
  if (preset.empty() || preset == name) return detail::Access::make(impl_->state);
  try {
    return state.open(state.registry().find(preset));
  } catch (const InputError& error) {
    fail("auto is set to {} (SPORKLE_DEVICE), but {}", preset, error.what());
  }
}

CacheInfo Context::cache_info() const {
  return impl_->state->cache().info();
}

void Context::clear_cache() const {
  impl_->state->cache().clear();
}

std::int64_t Context::export_tuning(const std::filesystem::path& path) const {
  return tuning::export_results(impl_->state->cache(), path);
}

std::int64_t Context::import_tuning(const std::filesystem::path& path) const {
  return tuning::import_results(impl_->state->cache(), path);
}

std::string_view version() {
  return SPORKLE_VERSION;
}

}  // namespace sporkle
