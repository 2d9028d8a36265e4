#include "os/process.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <system_error>

namespace sporkle::os {
namespace {

// Clang recurses on a long expression. The compiler proper, which the driver starts once it has
// loaded, inherits this.
void allow_a_deep_stack(pid_t driver) {
  constexpr rlim_t kBytes = rlim_t{64} << 20;
  rlimit limit{};
  if (getrlimit(RLIMIT_STACK, &limit) != 0) return;
  limit.rlim_cur = std::clamp(kBytes, limit.rlim_cur, limit.rlim_max);
  prlimit(driver, RLIMIT_STACK, &limit, nullptr);
}

}  // namespace

std::string environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_main_thread() {
  return gettid() == getpid();
}

void after_fork_in_child(void (*action)()) noexcept {
  pthread_atfork(nullptr, nullptr, action);
}

void shield_exit_handlers_from_children() {
  static constexpr auto kLeave = [](int status, void* /*argument*/) {
    std::cout.flush();
    static_cast<void>(std::fflush(nullptr));
    _exit(status);
  };
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { on_exit(kLeave, nullptr); });
}

bool run_program(std::vector<std::string> words, const std::filesystem::path& log) {
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t index = 0; index < words.size(); ++index) arguments[index] = words[index].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                   S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  allow_a_deep_stack(child);
  int status = 0;  // It stays so in a program that ignores SIGCHLD, and then the output tells.
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

}  // namespace sporkle::os
