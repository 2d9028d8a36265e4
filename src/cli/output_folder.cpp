#include "cli/output_folder.hpp"

#include <fmt/format.h>

#include "sporkle/error.hpp"

namespace sporkle::cli {

void make_output_folder(const std::filesystem::path& folder,
                        std::span<const std::filesystem::path> images) {
  std::error_code error;
  if (!images.empty() && equivalent(images.front().parent_path(), folder, error))
    throw InputError(folder.string() + ": the outputs need a folder other than the inputs'");
  if (create_directories(folder, error); error) {
    throw InputError(
        fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
  }
}

void require_apart(const std::filesystem::path& output, std::span<const std::string> inputs) {
  for (const std::string& input : inputs) {
    if (std::error_code absent; equivalent(output, input, absent))
      throw InputError(input + ": an output would replace this input; give -o another folder");
  }
}

}  // namespace sporkle::cli
