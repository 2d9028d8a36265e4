#include "os/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "os/file.hpp"

namespace sporkle::os {

void* open_library(const char* name, std::string& reason) {
  void* const library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) reason = dlerror();
  return library;
}

std::shared_ptr<void> load_library(std::string_view binary, std::string& reason) {
  const int file = memfd_create("sporkle-kernel", MFD_CLOEXEC);
  if (file < 0) {
    reason = last_error();
    return nullptr;
  }
  if (write(file, binary.data(), binary.size()) != std::ssize(binary)) {
    reason = "out of memory";
  } else if (void* const library =
                 open_library(fmt::format("/proc/self/fd/{}", file).c_str(), reason)) {
    // The loader knows a library by its path, so the descriptor stays taken until it is unloaded.
    return {library, [file](void* loaded) {
              dlclose(loaded);
              close(file);
            }};
  }
  close(file);
  return nullptr;
}

void* find_symbol(void* library, const char* name) {
  return dlsym(library, name);
}

std::string binary_interface() {
  utsname system{};
  uname(&system);
  std::string runtime(confstr(_CS_GNU_LIBC_VERSION, nullptr, 0), '\0');
  confstr(_CS_GNU_LIBC_VERSION, runtime.data(), runtime.size());
  return fmt::format("{} {}", static_cast<const char*>(system.machine), runtime.c_str());
}

}  // namespace sporkle::os
