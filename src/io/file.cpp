#include "io/file.hpp"

#include <algorithm>
#include <optional>
#include <random>
#include <system_error>

#include "core/text.hpp"

namespace sporkle::io {
namespace {

namespace fs = std::filesystem;

fs::file_status status_of(const fs::path& path) {
  std::error_code ignored;  // The status says what there is to know.
  return fs::status(path, ignored);
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// The file or the descriptor behind any symbolic links, which need not exist yet.
fs::path follow_links(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link || os::descriptor_named(path)) return path;
    path = path.parent_path() / next;
  }
  fail("cannot write it: too many levels of symbolic links");
}

}  // namespace

InputFile::InputFile(const fs::path& path) {
  const fs::file_status status = status_of(path);
  if (fs::is_directory(status)) fail("this is a folder, not a file");
  if (fs::is_other(status)) fail("this is a pipe or a device; Sporkle reads regular files");
  file_ = os::open_to_read(path);
  const std::optional<os::FileStatus> opened = file_ ? os::status_of(file_.get()) : std::nullopt;
  if (!opened) fail("cannot open it: {}", os::last_error());
  status_ = *opened;
  read_start();
}

InputFile::InputFile(std::span<const std::byte> bytes) : file_(os::open_memory(bytes)) {
  if (!file_) fail("cannot open it: {}", os::last_error());
  status_.bytes = bytes.size();
  read_start();
}

void InputFile::read_start() {
  start_ = read(std::min<std::uint64_t>(size(), 16));
  seek(0);
}

void InputFile::require_at_most(std::uint64_t bytes) const {
  if (size() > bytes) fail("such a file may have at most {}", format_bytes(bytes));
}

void InputFile::seek(std::uint64_t position) {
  if (!os::seek(file_.get(), position)) fail("cannot read it: {}", os::last_error());
  position_ = position;
}

void InputFile::read(void* destination, std::size_t bytes) {
  if (std::fread(destination, 1, bytes, file_.get()) != bytes) {
    if (std::ferror(file_.get()) != 0) fail<DeviceError>("cannot read it: {}", os::last_error());
    fail("the file ends too soon, after {} bytes", size());
  }
  position_ += bytes;
}

std::string InputFile::read(std::size_t bytes) {
  if (bytes > remaining()) fail("the file ends too soon, after {} bytes", size());
  std::string text(bytes, '\0');
  read(text.data(), bytes);
  return text;
}

void OutputFile::check_writable(const fs::path& path) {
  if (path.empty()) fail("the output needs a name");
  const fs::file_status status = status_of(path);
  if (fs::is_directory(status)) fail("this is a folder, not a file");
  const fs::path target = follow_links(path);
  if (os::descriptor_named(target)) {
    if (!fs::exists(status)) fail("cannot write it: no such file is open");
    return;
  }
  if (fs::exists(status) && !os::may_write(path)) {
    fail("cannot write it: {}", os::last_error());
  }
  const fs::path folder = folder_of(target);
  if (!fs::is_other(status) && !os::may_write_in(folder)) {
    fail("cannot write in the folder {}: {}", folder.string(), os::last_error());
  }
}

OutputFile::OutputFile(const fs::path& path) : target_(follow_links(path)) {
  if (const auto descriptor = os::descriptor_named(target_)) {
    file_ = os::share_to_write(*descriptor);
  } else if (fs::is_other(status_of(path))) {
    file_ = os::open_to_write(path);
  } else {
    temporary_ =
        folder_of(target_) / fmt::format("{}{:08x}.tmp", kTemporaryPrefix, std::random_device()());
    file_ = os::create_nameless(folder_of(target_));
    is_nameless_ = file_ != nullptr;
    if (!is_nameless_) file_ = os::create_new(temporary_);
  }
  if (!file_) fail<DeviceError>("cannot create it: {}", os::last_error());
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
  if (std::fflush(open_file()) != 0) fail<DeviceError>("cannot write it: {}", os::last_error());
}

void OutputFile::cut_and_rewind(std::uint64_t bytes) {
  if (!os::cut_and_rewind(open_file(), bytes)) {
    fail<DeviceError>("cannot write it: {}", os::last_error());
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
    fail<DeviceError>("cannot write it: {}", os::last_error());
  }
}

void OutputFile::commit(Worth worth) {
  flush();
  // Else a power cut could keep the new name and lose the data, and so both versions.
  const bool replaces = is_temporary() && fs::exists(status_of(target_));
  if (replaces && worth == Worth::precious && !os::sync_to_disk(open_file())) {
    fail<DeviceError>("cannot write it: {}", os::last_error());
  }
  if (worth == Worth::rebuildable) os::close_to_others(open_file());
  // A link cannot replace a file, as a rename can.
  if (is_nameless_ && !os::give_name(open_file(), temporary_)) {
    fail<DeviceError>("cannot write it: {}", os::last_error());
  }
  if (std::fclose(file_.release()) != 0) fail<DeviceError>("cannot write it: {}", os::last_error());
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
    file.require_at_most(most_bytes);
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
