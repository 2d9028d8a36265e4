#include "core/shared_library.hpp"

#include <dlfcn.h>

#include <utility>

#include "core/error.hpp"

namespace sporkle {

SharedLibrary::SharedLibrary(std::string name)
    : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail<DeviceError>("cannot load {}", dlerror());
}

void* SharedLibrary::symbol(const char* name) const {
  void* const address = dlsym(handle_, name);
  if (address == nullptr) fail<DeviceError>("{} has no function {}", name_, name);
  return address;
}

}  // namespace sporkle
