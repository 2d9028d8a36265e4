#include "cli/output_folder.hpp"

#include <fmt/format.h>

#include <map>
#include <utility>
#include <variant>

#include "os/file.hpp"
#include "sporkle/error.hpp"
#include "sporkle/io.hpp"

namespace sporkle::cli {
namespace {

namespace fs = std::filesystem;

// A file that exists is known by its inode, and one that does not by where it would be.
using FileIdentity = std::variant<os::FileIdentity, fs::path>;

// Empty for what writing does not replace, such as /dev/null or a pipe.
std::optional<FileIdentity> identity_of(const fs::path& path) {
  std::optional<os::FileStatus> status = os::status_of(path);
  if (!status) {
    fs::path place = behind_links(fs::absolute(fs::path(".") / path));
    status = os::status_of(place);
    if (!status) return place;
  }
  if (!status->is_regular) return std::nullopt;
  return status->identity;
}

// A folder that is yet to be made may be followed by "..", and that by links.
fs::path resolved_folder(const fs::path& folder) {
  fs::path place;
  for (const fs::path& part : folder) {
    std::error_code error;
    const fs::path next = fs::weakly_canonical(place / part, error);
    place = error ? place / part : next;
  }
  return place;
}

}  // namespace

fs::path behind_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    if (path.is_absolute()) path = resolved_folder(path.parent_path()) / path.filename();
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

void make_output_folder(const fs::path& folder) {
  std::error_code error;
  if (create_directories(folder, error); error) {
    throw InputError(
        fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
  }
}

void FilePlan::reads(const std::optional<fs::path>& file) {
  if (file) inputs_.push_back(*file);
}

void FilePlan::reads_all(std::span<const fs::path> files) {
  inputs_.insert(inputs_.end(), files.begin(), files.end());
}

void FilePlan::writes(const std::optional<fs::path>& file) {
  if (file) outputs_.push_back(*file);
}

void FilePlan::require_apart() const {
  std::map<FileIdentity, const fs::path*> written;
  for (const fs::path& output : outputs_) {
    const std::optional<FileIdentity> identity = identity_of(output);
    if (!identity) continue;
    if (const auto [other, is_new] = written.emplace(*identity, &output); !is_new) {
      throw InputError(fmt::format("two outputs would both be written to one file: {} and {}",
                                   other->second->string(), output.string()));
    }
  }
  if (written.empty()) return;
  for (const fs::path& input : inputs_) {
    const std::optional<FileIdentity> identity = identity_of(input);
    if (!identity || std::holds_alternative<fs::path>(*identity)) continue;
    if (const auto output = written.find(*identity); output != written.end()) {
      throw InputError(
          fmt::format("{}: an output would replace this input; write somewhere other than {}",
                      input.string(), output->second->string()));
    }
  }
}

void FilePlan::require_writable() const {
  for (const fs::path& output : outputs_) check_writable(output);
}

void FilePlan::prepare_folder(const fs::path& folder, std::span<const fs::path> images) const {
  const fs::path place = resolved_folder(fs::absolute("." / folder));
  if (std::error_code absent;
      !images.empty() && equivalent(images.front().parent_path(), place, absent))
    throw InputError(folder.string() + ": the outputs need a folder other than the inputs'");
  require_apart();
  make_output_folder(folder);
  require_writable();
}

void require_apart(const fs::path& output, std::span<const std::string> inputs) {
  FilePlan files;
  files.writes(output);
  for (const std::string& input : inputs) files.reads(input);
  files.require_apart();
}

fs::path unused_name(const fs::path& path) {
  fs::path name = path;
  std::error_code absent;
  for (int number = 2; fs::exists(fs::symlink_status(name, absent)); ++number) {
    name.replace_filename(
        fmt::format("{}-{}{}", path.stem().string(), number, path.extension().string()));
  }
  return name;
}

}  // namespace sporkle::cli
