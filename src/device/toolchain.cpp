#include "device/toolchain.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "core/error.hpp"
#include "core/math.hpp"
#include "core/scope_exit.hpp"
#include "core/text.hpp"
#include "io/file.hpp"

namespace sporkle::hal {
namespace {

constexpr std::size_t kMostOutputBytes = 64 * kMiB;

// Clang recurses on a long expression. The compiler proper, which the driver starts once it has
// loaded, inherits this.
void allow_a_deep_stack(pid_t driver) {
  rlimit limit{};
  if (getrlimit(RLIMIT_STACK, &limit) != 0) return;
  limit.rlim_cur = std::clamp<rlim_t>(64 * kMiB, limit.rlim_cur, limit.rlim_max);
  prlimit(driver, RLIMIT_STACK, &limit, nullptr);
}

void run_command(const Toolchain& toolchain, std::vector<std::string> words,
                 const std::filesystem::path& log) {
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t index = 0; index < words.size(); ++index) arguments[index] = words[index].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const ScopeExit destroy([&] { posix_spawn_file_actions_destroy(&actions); });
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                   S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  if (const int error =
          posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ)) {
    fail<DeviceError>("{}, and '{}' cannot be run ({}); {}", toolchain.need, words[0],
                      errno_text(error), toolchain.remedy);
  }
  allow_a_deep_stack(child);
  int status = 0;  // It stays so in a program that ignores SIGCHLD, and then the output tells.
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    constexpr std::size_t kShown = 2000;
    fail<DeviceError>("{} '{}' failed:\n{}", toolchain.title, words[0],
                      io::read_bytes(log, kMostOutputBytes).substr(0, kShown));
  }
}

}  // namespace

std::string run_compiler(const Toolchain& toolchain, std::string_view source) {
  std::error_code error;
  const std::filesystem::path temporaries = std::filesystem::temp_directory_path(error);
  std::string pattern = (error ? "/tmp" : temporaries) / "sporkle-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    fail<DeviceError>("cannot make the folder {}: {}", pattern, errno_text(errno));
  const std::filesystem::path folder = pattern;
  const ScopeExit remove([&] { std::filesystem::remove_all(folder, error); });
  try {
    const std::filesystem::path input = folder / fmt::format("kernel{}", toolchain.extension);
    io::write_bytes(input, source);
    std::vector<std::string> words = split(toolchain.command + ' ' + toolchain.flags, ' ');
    words.insert(words.end(), {input, "-o", folder / "kernel.so"});
    for (std::string& library : split(toolchain.libraries, ' '))
      words.push_back(std::move(library));
    run_command(toolchain, std::move(words), folder / "log");
    return io::read_bytes(folder / "kernel.so", kMostOutputBytes);
  } catch (const InputError& cause) {
    fail<DeviceError>("{} made nothing: {}", toolchain.title, cause.what());
  }
}

}  // namespace sporkle::hal
