#include "os/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <system_error>

namespace sporkle::os {
namespace {

namespace fs = std::filesystem;

// Closes the descriptor if it gives null.
FileHandle adopt(int descriptor) {
  if (descriptor < 0) return nullptr;
  FileHandle file(fdopen(descriptor, "wb"));
  if (!file) close(descriptor);
  return file;
}

std::string link_to(std::FILE* file) {
  return fmt::format("/proc/self/fd/{}", fileno(file));
}

FileStatus portable(const struct stat& status) {
  const bool others_write = (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
  return {
      .identity = {status.st_dev, status.st_ino},
      .bytes = static_cast<std::uint64_t>(status.st_size),
      .modified = std::chrono::seconds(status.st_mtim.tv_sec) +
                  std::chrono::nanoseconds(status.st_mtim.tv_nsec),
      .is_regular = S_ISREG(status.st_mode),
      .is_read_only = !others_write && (status.st_mode & S_IWUSR) == 0,
      .is_closed_to_others = !others_write && (status.st_uid == geteuid() || status.st_uid == 0)};
}

}  // namespace

std::string last_error() {
  return std::generic_category().message(errno);
}

FileHandle open_to_read(const fs::path& path) {
  return FileHandle(std::fopen(path.c_str(), "rbe"));
}

FileHandle open_memory(std::span<const std::byte> bytes) {
  return FileHandle(fmemopen(const_cast<std::byte*>(bytes.data()), bytes.size(), "rb"));
}

FileHandle open_to_write(const fs::path& path) {
  return FileHandle(std::fopen(path.c_str(), "wbe"));
}

FileHandle create_new(const fs::path& path) {
  return FileHandle(std::fopen(path.c_str(), "wbxe"));
}

FileHandle create_nameless(const fs::path& folder) {
  constexpr mode_t kAsTheUmaskSays = 0666;
  FileHandle file = adopt(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kAsTheUmaskSays));
  // Without /proc it could never be given a name.
  if (file && access(link_to(file.get()).c_str(), F_OK) != 0) file.reset();
  return file;
}

bool give_name(std::FILE* nameless, const fs::path& path) {
  return linkat(AT_FDCWD, link_to(nameless).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) ==
         0;
}

std::optional<int> descriptor_named(const fs::path& path) {
  std::error_code absent;
  if (!fs::equivalent(path.has_parent_path() ? path.parent_path() : ".", "/proc/self/fd", absent))
    return std::nullopt;
  const std::string name = path.filename();
  const char* const last = name.data() + name.size();
  int descriptor = 0;
  const auto [end, error] = std::from_chars(name.data(), last, descriptor);
  return error == std::errc() && end == last ? std::optional(descriptor) : std::nullopt;
}

FileHandle share_to_write(int descriptor) {
  return adopt(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
}

bool seek(std::FILE* file, std::uint64_t position) {
  return fseeko(file, static_cast<off_t>(position), SEEK_SET) == 0;
}

std::optional<std::size_t> read_at(std::FILE* file, std::uint64_t position,
                                   std::span<std::byte> bytes) {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = pread(fileno(file), bytes.data() + done, bytes.size() - done,
                                static_cast<off_t>(position + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return done;
}

bool cut_and_rewind(std::FILE* file, std::uint64_t bytes) {
  __fpurge(file);
  std::clearerr(file);
  return ftruncate(fileno(file), static_cast<off_t>(bytes)) == 0 && seek(file, 0);
}

bool sync_to_disk(std::FILE* file) {
  return fdatasync(fileno(file)) == 0 || errno == EINVAL;
}

void close_to_others(std::FILE* file) {
  if (struct stat status{}; fstat(fileno(file), &status) == 0)
    fchmod(fileno(file), status.st_mode & ~mode_t{S_IWGRP | S_IWOTH});
}

std::optional<FileStatus> status_of(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(portable(status)) : std::nullopt;
}

std::optional<FileStatus> status_of(std::FILE* file) {
  struct stat status{};
  return fstat(fileno(file), &status) == 0 ? std::optional(portable(status)) : std::nullopt;
}

bool may_write(const fs::path& path) {
  return access(path.c_str(), W_OK) == 0;
}

bool may_write_in(const fs::path& folder) {
  return access((folder / "").c_str(), W_OK | X_OK) == 0;
}

bool may_list(const fs::path& folder) {
  return access(folder.c_str(), R_OK | X_OK) == 0;
}

bool make_private_folder(const fs::path& folder) {
  return mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST;
}

std::optional<fs::path> make_unique_folder(const fs::path& stem) {
  std::string name = stem.string() + "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return std::nullopt;
  return name;
}

}  // namespace sporkle::os
