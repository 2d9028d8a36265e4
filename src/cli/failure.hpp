// Failures as values, so that a command can go on, and give the results that it has.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cli/command.hpp"

namespace sporkle::cli {

struct Failure {
  Exit status;
  std::string message;

  /// Prints the message as an error, and returns the status.
  Exit announce() const;  // NOLINT(*-nodiscard)
  /// With the name of what failed in front, unless it is there already.
  [[nodiscard]] Failure of(const std::string& subject) const;
};

/// Empty if `action` throws nothing.
std::optional<Failure> attempt(const std::function<void()>& action);

}  // namespace sporkle::cli
