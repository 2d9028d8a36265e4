#include "os/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <span>
#include <system_error>

#include "os/process.hpp"
#include "os/signals.hpp"

namespace sporkle::os {
namespace {

// Takes what has come, or waits a little for it. Returns whether any of it was news.
bool read_some(int pipe, std::string& output, std::size_t most_bytes) {
  constexpr int kWaitMilliseconds = 20;
  pollfd waiting{.fd = pipe, .events = POLLIN, .revents = 0};
  std::array<char, 4096> block{};
  if (poll(&waiting, 1, kWaitMilliseconds) <= 0) return false;
  const ssize_t count = read(pipe, block.data(), block.size());
  if (count <= 0) return false;
  bool is_news = false;
  for (const char letter : std::span(block).first(static_cast<std::size_t>(count))) {
    const bool is_kept = letter != kSignOfLife && output.size() < most_bytes;
    if (is_kept) output += letter;
    is_news = is_news || is_kept || letter == kSignOfLife;
  }
  return is_news;
}

}  // namespace

// This process keeps the pipe's other end open too, so that reading always waits, and only the
// child's status says that it has ended.
Ending run_own_program(std::vector<std::string> arguments, std::chrono::duration<double> limit,
                       std::size_t most_bytes) {
  arguments.insert(arguments.begin(), "sporkle");
  std::vector<char*> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // Were it ignored, the status would be lost.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  pid_t child = 0;
  const int error = posix_spawn(&child, "/proc/self/exe", &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);

  Ending ending;
  auto last_heard = std::chrono::steady_clock::now();
  const auto has_time = [&] { return std::chrono::steady_clock::now() - last_heard < limit; };
  int status = 0;
  bool has_ended = error != 0;
  while (!has_ended && has_time() && !CatchInterrupt::was_caught()) {
    if (read_some(ends[0], ending.output, most_bytes))
      last_heard = std::chrono::steady_clock::now();
    has_ended = waitpid(child, &status, WNOHANG) == child;
  }
  // One that is stuck in a driver may never die, so it is not waited for.
  if (!has_ended) kill(child, SIGKILL);
  while (ending.output.size() < most_bytes && read_some(ends[0], ending.output, most_bytes)) {
  }
  std::ranges::for_each(ends, close);
  if (error != 0) throw std::system_error(error, std::generic_category());
  if (has_ended && WIFEXITED(status)) ending.status = WEXITSTATUS(status);
  if (has_ended && WIFSIGNALED(status)) ending.signal = strsignal(WTERMSIG(status));
  return ending;
}

std::string kernel_release() {
  utsname system{};
  uname(&system);
  return static_cast<const char*>(system.release);
}

std::string distribution_name() {
  std::ifstream file("/etc/os-release");
  for (std::string line; std::getline(file, line);) {
    std::erase(line, '"');
    if (line.starts_with("PRETTY_NAME=")) return line.substr(line.find('=') + 1);
  }
  return "an unknown distribution";
}

std::vector<std::string> personal_names() {
  utsname system{};
  uname(&system);
  const std::string host = static_cast<const char*>(system.nodename);
  std::vector<std::string> names{host, host.substr(0, host.find('.')), environment("USER"),
                                 environment("LOGNAME")};
  if (const passwd* const user = getpwuid(getuid())) {
    const std::string full_name = user->pw_gecos != nullptr ? user->pw_gecos : "";
    names.insert(names.end(), {user->pw_name, full_name.substr(0, full_name.find(','))});
  }
  std::erase(names, "");
  return names;
}

}  // namespace sporkle::os
