// Running a program that may crash or hang, and keeping what it prints.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace sporkle::os {

/// How a program ended. If it has neither a status nor a signal, its time ran out or
/// a CatchInterrupt has caught something.
struct Ending {
  std::string output;  ///< The standard output and the standard error, as they came.
  std::optional<int> status{};
  std::string signal{};  ///< Such as "Segmentation fault".
};

/// A program prints this to show that it is getting on. It is left out of the output.
constexpr char kSignOfLife = '\0';

/// Runs this very program again with other arguments. Only the first `most_bytes` of its output are
/// kept, and it is killed once `limit` has passed with no more of those and no sign of life. Throws
/// std::system_error if it cannot be started.
Ending run_own_program(std::vector<std::string> arguments, std::chrono::duration<double> limit,
                       std::size_t most_bytes);

/// Such as "6.1.0-18-amd64".
std::string kernel_release();
/// Such as "Debian GNU/Linux 12 (bookworm)".
std::string distribution_name();

/// The names of this machine and of its user, in every form that the system has.
std::vector<std::string> personal_names();

}  // namespace sporkle::os
