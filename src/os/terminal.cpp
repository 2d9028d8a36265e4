#include "os/terminal.hpp"

#include <unistd.h>

#include "os/file.hpp"

namespace sporkle::os {

bool is_terminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0;
}

bool is_standard_output(const std::filesystem::path& path) {
  const std::optional<FileStatus> file = status_of(path);
  const std::optional<FileStatus> output = status_of(stdout);
  return file && output && file->identity == output->identity && path != "/dev/null";
}

}  // namespace sporkle::os
