#include "core/shared_library.hpp"

#include <dlfcn.h>

#include <utility>

#include "core/error.hpp"
#include "core/process.hpp"

namespace sporkle {

void SharedLibrary::require_usable() {
  static const Birthplace first_loader;
  first_loader.require_here("GPU drivers were loaded");
}

SharedLibrary::SharedLibrary(std::string name, const char* substitute) : name_(std::move(name)) {
  require_usable();
  shield_exit_handlers_from_children();
  handle_ = dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  if (substitute != nullptr) handle_ = dlopen(substitute, RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) fail<DeviceError>("cannot load {}", reason);
}

void* SharedLibrary::symbol(const char* name) const {
  void* const address = dlsym(handle_, name);
  if (address == nullptr) fail<DeviceError>("{} has no function {}", name_, name);
  return address;
}

}  // namespace sporkle
