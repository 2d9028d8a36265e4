#include "sporkle/context.hpp"

#include <cstdlib>
#include <map>
#include <mutex>

#include "api/state.hpp"
#include "core/cpu_count.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "schedule/backends.hpp"
#include "schedule/registry.hpp"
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
  return threads ? *threads : usable_cpus();
}

hal::Options resolve(const ContextOptions& options) {
  hal::Options resolved{.threads = resolve_threads(options.threads)};
  for (const std::string& name :
       options.disable.empty() ? split(environment("SPORKLE_DISABLE"), ',') : options.disable) {
    resolved.disabled.insert(hal::parse_feature(name));
  }
  return resolved;
}

}  // namespace

struct Context::Impl {
  Impl(const hal::Options& options, std::string device)
      : default_device(std::move(device)),
        registry(schedule::all_backends(options), options),
        host_threads(std::make_shared<ThreadPool>(options.threads)) {}

  std::string default_device;
  schedule::Registry registry;
  std::shared_ptr<ThreadPool> host_threads;

  std::mutex mutex;
  std::map<std::string, std::shared_ptr<detail::DeviceState>> open_devices;
};

Context::Context(const ContextOptions& options)
    : impl_(std::make_shared<Impl>(resolve(options), options.device.empty()
                                                         ? environment("SPORKLE_DEVICE")
                                                         : options.device)) {}

std::vector<BackendInfo> Context::backends() const {
  return impl_->registry.describe();
}

Device Context::device(std::string_view name) const {
  if (name == "auto" && !impl_->default_device.empty()) name = impl_->default_device;
  const hal::Adapter& adapter =
      name == "auto" ? impl_->registry.automatic() : impl_->registry.find(name);

  const std::scoped_lock lock(impl_->mutex);
  std::shared_ptr<detail::DeviceState>& state = impl_->open_devices[adapter.info.id];
  if (!state) state = std::make_shared<detail::DeviceState>(adapter, impl_->host_threads);
  return detail::Access::make(state);
}

std::string_view version() {
  return SPORKLE_VERSION;
}

}  // namespace sporkle
