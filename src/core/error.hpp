// Throwing the public errors with formatted messages.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>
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

/// The contents of an optional that only a bug in Sporkle can leave empty.
template <class T>
const T& engaged(const std::optional<T>& optional) {
  if (!optional) fail<InternalError>("internal error, please report it: a value is missing");
  return *optional;
}

/// For a handler of `error`: throws one of the same class, whose message begins with `subject`.
[[noreturn]] void rethrow_about(const Error& error, std::string_view subject,
                                std::optional<std::int64_t> batch = {});

/// Calls `action`, and begins any error from it with the subject.
template <class Action>
auto about(std::string_view subject, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    rethrow_about(error, subject);
  }
}

/// Likewise, and gives the error the batch's number unless it has one.
template <class Action>
auto about_batch(std::int64_t batch, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.batch) throw;
    rethrow_about(error, fmt::format("batch {}", batch), batch);
  }
}

}  // namespace sporkle
