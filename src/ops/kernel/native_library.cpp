#include "ops/kernel/native_library.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "core/error.hpp"
#include "core/scope_exit.hpp"
#include "core/text.hpp"
#include "io/file.hpp"

namespace sporkle::kernel {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostBytes = 64 * kMiB;

// Not -march=native: machines with other processors may share the cache.
std::string flags_for(hal::Simd simd) {
  std::string flags =
      "-O3 -funroll-loops -fwrapv -shared -fPIC -fvisibility=hidden -fno-math-errno "
      "-fno-trapping-math "
      "-ffp-contract=fast "
      "-fopenmp-simd -w";
  if (simd >= hal::Simd::avx2) flags += " -mavx2 -mfma -mf16c -mbmi2 -mpopcnt";
  // Wider vectors would straddle a cache line at almost every access of a stencil.
  if (simd >= hal::Simd::avx512)
    flags += " -mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=256";
  return flags;
}

std::string errno_text(int code) {
  return std::generic_category().message(code);
}

// No shell sees the words. Their output goes to `log`.
void run_command(std::vector<std::string> words, const fs::path& log) {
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
    fail<DeviceError>(
        "a kernel needs a C compiler on the CPU, and '{}' cannot be run ({}); install gcc or "
        "clang, "
        "or name one in SPORKLE_CC",
        words[0], errno_text(error));
  }
  int status = 0;  // It stays so in a program that ignores SIGCHLD, and then the output tells.
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    constexpr std::size_t kShown = 2000;
    fail<DeviceError>("the C compiler '{}' failed:\n{}", words[0],
                      io::read_text(log, kMostBytes).substr(0, kShown));
  }
}

std::string compile_c(const std::string& code, const std::string& command) {
  std::error_code error;
  const fs::path temporaries = fs::temp_directory_path(error);
  std::string pattern = (error ? fs::path("/tmp") : temporaries) / "sporkle-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    fail<DeviceError>("cannot make the folder {}: {}", pattern, errno_text(errno));
  const fs::path folder = pattern;
  const ScopeExit remove([&] { fs::remove_all(folder, error); });
  try {
    io::write_text(folder / "kernel.c", code);
    std::vector<std::string> words = split(command, ' ');
    words.insert(words.end(), {folder / "kernel.c", "-o", folder / "kernel.so", "-lm"});
    run_command(std::move(words), folder / "log");
    return io::read_text(folder / "kernel.so", kMostBytes);
  } catch (const InputError& cause) {
    fail<DeviceError>("the C compiler made no library: {}", cause.what());
  }
}

}  // namespace

NativeLibrary::NativeLibrary(const std::string& code, const hal::Capabilities& device,
                             hal::DiskCache& cache) {
  constexpr auto kSection = hal::DiskCache::Section::native;
  const std::string flags = flags_for(device.simd);
  utsname system{};
  uname(&system);
  std::string runtime(confstr(_CS_GNU_LIBC_VERSION, nullptr, 0), '\0');
  confstr(_CS_GNU_LIBC_VERSION, runtime.data(), runtime.size());
  const std::string key = fmt::format("{} {} {} {}", static_cast<const char*>(system.machine),
                                      runtime.c_str(), flags, hal::digest(code));
  std::optional<std::string> binary = cache.load(kSection, key);
  if (!binary) {
    binary = compile_c(code, device.c_compiler + ' ' + flags);
    cache.store(kSection, key, *binary);
  }

  // From memory, so that what runs is what was checksummed, also where files may not be executed.
  file_ = memfd_create("sporkle-kernel", MFD_CLOEXEC);
  if (file_ < 0) fail<DeviceError>("cannot load a compiled kernel: {}", errno_text(errno));
  const bool is_written = write(file_, binary->data(), binary->size()) == std::ssize(*binary);
  if (is_written)
    handle_ = dlopen(fmt::format("/proc/self/fd/{}", file_).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) {
    const std::string reason = is_written ? dlerror() : "out of memory";
    close(file_);
    fail<DeviceError>("cannot load a compiled kernel: {}", reason);
  }
}

NativeLibrary::~NativeLibrary() {
  dlclose(handle_);
  close(file_);
}

void* NativeLibrary::symbol(const std::string& name) const {
  void* const address = dlsym(handle_, name.c_str());
  if (address == nullptr) fail<DeviceError>("the compiled kernel lacks {}", name);
  return address;
}

}  // namespace sporkle::kernel
