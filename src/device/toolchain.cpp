#include "device/toolchain.hpp"

#include <filesystem>
#include <system_error>
#include <vector>

#include "core/error.hpp"
#include "core/math.hpp"
#include "core/scope_exit.hpp"
#include "core/text.hpp"
#include "io/file.hpp"
#include "os/file.hpp"
#include "os/process.hpp"

namespace sporkle::hal {
namespace {

constexpr std::size_t kMostOutputBytes = 64 * kMiB;

void run_command(const Toolchain& toolchain, const std::vector<std::string>& words,
                 const std::filesystem::path& log) {
  try {
    if (os::run_program(words, log)) return;
  } catch (const std::system_error& error) {
    fail<DeviceError>("{}, and '{}' cannot be run ({}); {}", toolchain.need, words[0],
                      error.code().message(), toolchain.remedy);
  }
  constexpr std::size_t kShown = 2000;
  fail<DeviceError>("{} '{}' failed:\n{}", toolchain.title, words[0],
                    io::read_bytes(log, kMostOutputBytes).substr(0, kShown));
}

}  // namespace

std::string run_compiler(const Toolchain& toolchain, std::string_view source) {
  std::error_code error;
  const std::filesystem::path temporaries = std::filesystem::temp_directory_path(error);
  const std::filesystem::path stem = (error ? "/tmp" : temporaries) / "sporkle-";
  const std::optional<std::filesystem::path> made = os::make_unique_folder(stem);
  if (!made)
    fail<DeviceError>("cannot make the folder {}XXXXXX: {}", stem.string(), os::last_error());
  const std::filesystem::path& folder = *made;
  const ScopeExit remove([&] { std::filesystem::remove_all(folder, error); });
  try {
    const std::filesystem::path input = folder / fmt::format("kernel{}", toolchain.extension);
    io::write_bytes(input, source);
    std::vector<std::string> words = split(toolchain.command + ' ' + toolchain.flags, ' ');
    words.insert(words.end(), {input, "-o", folder / "kernel.so"});
    for (std::string& library : split(toolchain.libraries, ' '))
      words.push_back(std::move(library));
    run_command(toolchain, words, folder / "log");
    return io::read_bytes(folder / "kernel.so", kMostOutputBytes);
  } catch (const InputError& cause) {
    fail<DeviceError>("{} made nothing: {}", toolchain.title, cause.what());
  }
}

}  // namespace sporkle::hal
