// Throwing the public errors with formatted messages.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <utility>

#include "sporkle/error.hpp"

namespace sporkle {

template <class Exception = InputError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Exception(fmt::format(format, std::forward<Args>(args)...));
}

/// Checks a rule that only a bug in Sporkle can break.
inline void ensure(bool holds, std::string_view rule) {
  if (!holds) fail<InternalError>("internal error, please report it: {}", rule);
}

}  // namespace sporkle
