// A forked child inherits objects without their threads, with locks that may be held for good, and
// with drivers in no state to be used. So it may neither use nor destroy them.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "sporkle/error.hpp"

namespace sporkle {

class ForkedError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// Remembers the process that made it.
class Birthplace {
 public:
  [[nodiscard]] bool is_here() const { return forks_ == forks_so_far(); }
  /// Throws ForkedError, which begins with `what` and says to spawn, in any other process.
  void require_here(std::string_view what) const {
    if (!is_here()) refuse(what);
  }

 private:
  static std::uint32_t forks_so_far() noexcept;
  [[noreturn]] static void refuse(std::string_view what);

  std::uint32_t forks_ = forks_so_far();
};

/// Like make_shared, but a forked child leaks the object.
template <class T, class... Args>
std::shared_ptr<T> make_process_local(Args&&... args) {
  return {new T(std::forward<Args>(args)...), [birthplace = Birthplace()](const T* object) {
            if (birthplace.is_here()) delete object;
          }};
}

}  // namespace sporkle
