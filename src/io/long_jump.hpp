#pragma once

#include <csetjmp>
#include <string>
#include <string_view>

#include "core/error.hpp"

namespace sporkle::io {

/// libpng and libjpeg report errors by a long jump. This turns one into an exception.
class LongJump {
 public:
  /// `calls` may hold no object with a destructor while it is inside the library.
  template <class Calls>
  void guard(std::string_view what, Calls calls) {
    if (setjmp(target_) != 0) fail("{}: {}", what, message_);  // NOLINT(*-setjmp-longjmp)
    calls();
  }

  /// For the library's error handler.
  [[noreturn]] void escape(const char* message) {
    message_ = message;
    std::longjmp(target_, 1);  // NOLINT(*-setjmp-longjmp)
  }

 private:
  std::jmp_buf target_{};
  std::string message_;
};

}  // namespace sporkle::io
