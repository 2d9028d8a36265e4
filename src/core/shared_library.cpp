#include "core/shared_library.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/process.hpp"
#include "os/library.hpp"
#include "os/process.hpp"

namespace sporkle {

void SharedLibrary::require_usable() {
  static const Birthplace first_loader;
  first_loader.require_here("GPU drivers were loaded");
}

SharedLibrary::SharedLibrary(std::string name, const char* substitute) : name_(std::move(name)) {
  require_usable();
  os::shield_exit_handlers_from_children();
  std::string reason;
  handle_ = os::open_library(name_.c_str(), reason);
  if (std::string ignored; handle_ == nullptr && substitute != nullptr)
    handle_ = os::open_library(substitute, ignored);
  if (handle_ == nullptr) fail<DeviceError>("cannot load {}", reason);
}

void* SharedLibrary::symbol(const char* name) const {
  void* const address = os::find_symbol(handle_, name);
  if (address == nullptr) fail<DeviceError>("{} has no function {}", name_, name);
  return address;
}

}  // namespace sporkle
