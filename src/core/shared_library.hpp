#pragma once

#include <string>

namespace sporkle {

/// A library that is opened at run time. It is never unloaded: drivers leave threads and exit
/// handlers behind that would then crash.
class SharedLibrary {
 public:
  /// Opens `name`, else `substitute` if there is one. Throws DeviceError with the dynamic loader's
  /// message about the first.
  explicit SharedLibrary(std::string name, const char* substitute = nullptr);

  /// Throws ForkedError if any was opened before a fork. Call it before reusing one.
  static void require_usable();

  /// Throws DeviceError if the library lacks it.
  template <class Function>
  [[nodiscard]] Function function(const char* name) const {
    return reinterpret_cast<Function>(symbol(name));
  }

 private:
  [[nodiscard]] void* symbol(const char* name) const;

  std::string name_;
  void* handle_ = nullptr;
};

}  // namespace sporkle
