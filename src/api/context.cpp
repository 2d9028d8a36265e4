#include "sporkle/context.hpp"

#include "api/options.hpp"
#include "core/error.hpp"
#include "runtime/context.hpp"
#include "schedule/backends.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle {
struct Context::Impl {
  std::string default_device;
  std::shared_ptr<detail::ContextState> state;
};

Context::Context(const ContextOptions& options) {
  const hal::Options resolved = detail::resolve(options);
  impl_ = std::make_shared<Impl>(
      detail::resolve_device(options),
      make_process_local<detail::ContextState>(schedule::all_backends(resolved), resolved,
                                               detail::resolve_warn(options)));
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
