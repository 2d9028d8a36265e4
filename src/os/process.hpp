// This process, its forks, and the programs that it starts.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace sporkle::os {

/// A variable's value, which is empty if it is not set.
std::string environment(const char* name);

bool is_main_thread();

/// From now on, every forked child begins by calling `action`.
void after_fork_in_child(void (*action)()) noexcept;

/// From now on, a forked child that calls exit() flushes its output, and skips the exit handlers
/// that it has inherited. A driver's would wait for threads that are not there, or free what the
/// parent is still using.
void shield_exit_handlers_from_children();

/// Runs a program from the PATH with no shell, and with a stack deep enough for a compiler. What it
/// prints goes to the file `log`. Returns false if it is known to have failed, and throws
/// std::system_error if it cannot be started.
bool run_program(std::vector<std::string> words, const std::filesystem::path& log);

}  // namespace sporkle::os
