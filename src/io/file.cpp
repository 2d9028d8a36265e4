#include "io/file.hpp"

#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <random>
#include <system_error>

#include "core/text.hpp"

namespace sporkle::io {
namespace {

namespace fs = std::filesystem;

std::string last_error() {
  return errno_text(errno);
}

fs::file_status status_of(const fs::path& path) {
  std::error_code ignored;  // The status says what there is to know.
  return fs::status(path, ignored);
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// Of a name such as /dev/fd/1.
std::optional<int> descriptor_named(const fs::path& path) {
  std::error_code absent;
  if (!fs::equivalent(folder_of(path), "/proc/self/fd", absent)) return std::nullopt;
  return parse_number<int>(path.filename().string());
}

// The file or the descriptor behind any symbolic links, which need not exist yet.
fs::path follow_links(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link || descriptor_named(path)) return path;
    path = path.parent_path() / next;
  }
  fail("cannot write it: too many levels of symbolic links");
}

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

// Null if the file system has no such files, or there is no /proc to name one through.
FileHandle create_nameless(const fs::path& folder) {
  constexpr mode_t kAsTheUmaskSays = 0666;
  FileHandle file = adopt(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kAsTheUmaskSays));
  if (file && access(link_to(file.get()).c_str(), F_OK) != 0) file.reset();
  return file;
}

}  // namespace

InputFile::InputFile(const fs::path& path) {
  const fs::file_status status = status_of(path);
  if (fs::is_directory(status)) fail("this is a folder, not a file");
  if (fs::is_other(status)) fail("this is a pipe or a device; Sporkle reads regular files");
  file_.reset(std::fopen(path.c_str(), "rbe"));
  if (!file_) fail("cannot open it: {}", last_error());

  std::error_code error;
  size_ = fs::file_size(path, error);
  if (error) fail("cannot open it: {}", error.message());
  start_ = read(std::min<std::uint64_t>(size_, 16));
  seek(0);
}

void InputFile::seek(std::uint64_t position) {
  if (fseeko(file_.get(), static_cast<off_t>(position), SEEK_SET) != 0)
    fail("cannot read it: {}", last_error());
  position_ = position;
}

void InputFile::read(void* destination, std::size_t bytes) {
  if (std::fread(destination, 1, bytes, file_.get()) != bytes) {
    if (std::ferror(file_.get()) != 0) fail<DeviceError>("cannot read it: {}", last_error());
    fail("the file ends too soon, after {} bytes", size_);
  }
  position_ += bytes;
}

std::string InputFile::read(std::size_t bytes) {
  if (bytes > remaining()) fail("the file ends too soon, after {} bytes", size_);
  std::string text(bytes, '\0');
  read(text.data(), bytes);
  return text;
}

void OutputFile::check_writable(const fs::path& path) {
  if (path.empty()) fail("the output needs a name");
  const fs::file_status status = status_of(path);
  if (fs::is_directory(status)) fail("this is a folder, not a file");
  const fs::path target = follow_links(path);
  if (descriptor_named(target)) {
    if (!fs::exists(status)) fail("cannot write it: no such file is open");
    return;
  }
  if (fs::exists(status) && access(path.c_str(), W_OK) != 0) {
    fail("cannot write it: {}", last_error());
  }
  const fs::path folder = folder_of(target);
  if (!fs::is_other(status) && access((folder / "").c_str(), W_OK | X_OK) != 0) {
    fail("cannot write in the folder {}: {}", folder.string(), last_error());
  }
}

OutputFile::OutputFile(const fs::path& path) : target_(follow_links(path)) {
  if (const auto descriptor = descriptor_named(target_)) {
    file_ = adopt(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0));  // Keeps its position, or its appending.
  } else if (fs::is_other(status_of(path))) {
    file_.reset(std::fopen(path.c_str(), "wbe"));
  } else {
    temporary_ =
        folder_of(target_) / fmt::format("{}{:08x}.tmp", kTemporaryPrefix, std::random_device()());
    file_ = create_nameless(folder_of(target_));
    is_nameless_ = file_ != nullptr;
    if (!is_nameless_) file_.reset(std::fopen(temporary_.c_str(), "wbxe"));
  }
  if (!file_) fail<DeviceError>("cannot create it: {}", last_error());
}

OutputFile::~OutputFile() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

std::FILE* OutputFile::open_file() const {
  if (!file_) fail("it has been closed");
  return file_.get();
}

void OutputFile::flush() {
  if (std::fflush(open_file()) != 0) fail<DeviceError>("cannot write it: {}", last_error());
}

void OutputFile::cut_and_rewind(std::uint64_t bytes) {
  __fpurge(open_file());  // What a full disk would not take.
  std::clearerr(open_file());
  if (ftruncate(fileno(open_file()), static_cast<off_t>(bytes)) != 0 ||
      std::fseek(open_file(), 0, SEEK_SET) != 0) {
    fail<DeviceError>("cannot write it: {}", last_error());
  }
}

void OutputFile::retarget(const fs::path& path) {
  check_writable(path);
  std::error_code error;
  if (!fs::equivalent(folder_of(path), folder_of(temporary_), error)) {
    fail("it must be in the folder {}", folder_of(temporary_).string());
  }
  target_ = path;
}

void OutputFile::write(const void* data, std::size_t bytes) {
  if (std::fwrite(data, 1, bytes, open_file()) != bytes) {
    fail<DeviceError>("cannot write it: {}", last_error());
  }
}

void OutputFile::commit(Worth worth) {
  flush();
  // Else a power cut could keep the new name and lose the data, and so both versions.
  const bool replaces = is_temporary() && fs::exists(status_of(target_));
  if (replaces && worth == Worth::precious && fdatasync(fileno(open_file())) != 0 &&
      errno != EINVAL) {
    fail<DeviceError>("cannot write it: {}", last_error());
  }
  if (struct stat status{}; worth == Worth::rebuildable && fstat(fileno(open_file()), &status) == 0)
    fchmod(fileno(open_file()), status.st_mode & ~mode_t{S_IWGRP | S_IWOTH});
  // A link cannot replace a file, as a rename can.
  if (is_nameless_ && linkat(AT_FDCWD, link_to(open_file()).c_str(), AT_FDCWD, temporary_.c_str(),
                             AT_SYMLINK_FOLLOW) != 0) {
    fail<DeviceError>("cannot write it: {}", last_error());
  }
  if (std::fclose(file_.release()) != 0) fail<DeviceError>("cannot write it: {}", last_error());
  if (temporary_.empty()) return;
  std::error_code error;
  if (const fs::file_status old = status_of(target_); worth == Worth::precious && fs::exists(old)) {
    fs::permissions(temporary_, old.permissions(), error);  // Not every file system has them.
  }
  fs::rename(temporary_, target_, error);
  if (error) fail<DeviceError>("cannot replace it: {}", error.message());
  temporary_.clear();
}

std::string read_bytes(const std::filesystem::path& path, std::size_t most_bytes) {
  return io::about(path, [&] {
    InputFile file(path);
    if (file.size() > most_bytes) fail("such a file may have at most {}", format_bytes(most_bytes));
    return file.read(file.size());
  });
}

void write_bytes(const fs::path& path, std::string_view text) {
  about(path, [&] {
    OutputFile::check_writable(path);
    OutputFile file(path);
    file.write(text.data(), text.size());
    file.commit();
  });
}

}  // namespace sporkle::io
