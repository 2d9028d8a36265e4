// Files for the readers and writers. Their errors do not name the file: `about` adds that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/error.hpp"
#include "core/pinned.hpp"
#include "os/file.hpp"

namespace sporkle::io {

/// A regular file. Its size is known, so a header can be checked before it is believed.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  /// Of a file that is in memory. The bytes outlive this.
  explicit InputFile(std::span<const std::byte> bytes);

  /// As it was when it was opened.
  [[nodiscard]] const os::FileStatus& status() const { return status_; }
  [[nodiscard]] std::uint64_t size() const { return status_.bytes; }
  [[nodiscard]] std::uint64_t remaining() const { return size() - position_; }
  [[nodiscard]] bool starts_with(std::string_view magic) const { return start_.starts_with(magic); }

  void require_at_most(std::uint64_t bytes) const;

  /// Throws InputError if the file ends first.
  void read(void* destination, std::size_t bytes);
  std::string read(std::size_t bytes);
  void seek(std::uint64_t position);

  /// For a C library to read from. `remaining` does not follow it.
  [[nodiscard]] std::FILE* stream() const { return file_.get(); }

 private:
  void read_start();

  os::FileHandle file_;
  os::FileStatus status_{};
  std::uint64_t position_ = 0;
  std::string start_;
};

/// Takes its name in commit(), so that a failure leaves what was there. Until then it has none, and
/// vanishes even if the process is killed; on a file system that needs one, it has a hidden one.
/// A device, a pipe or an open descriptor, such as /dev/stdout, is written directly.
class OutputFile : Pinned {
 public:
  static constexpr std::string_view kTemporaryPrefix = ".sporkle-";
  /// A precious file reaches the disk before it replaces another, and keeps its permissions. A
  /// rebuildable one may hold code, so only its owner may write it.
  enum class Worth : std::uint8_t { precious, rebuildable };

  explicit OutputFile(const std::filesystem::path& path);
  ~OutputFile();

  /// Throws InputError if the path cannot be written. Changes nothing.
  static void check_writable(const std::filesystem::path& path);

  void write(const void* data, std::size_t bytes);
  void flush();
  void commit(Worth worth = Worth::precious);

  /// Only a temporary file can go back to its start, or take another name in its folder.
  [[nodiscard]] bool is_temporary() const { return !temporary_.empty(); }
  void cut_and_rewind(std::uint64_t bytes);
  void retarget(const std::filesystem::path& path);

 private:
  [[nodiscard]] std::FILE* open_file() const;

  std::filesystem::path target_;
  std::filesystem::path temporary_;
  os::FileHandle file_;
  bool is_nameless_ = false;
};

/// A whole file. Its errors begin with the path.
std::string read_bytes(const std::filesystem::path& path, std::size_t most_bytes);

/// Replaces a whole file. Its errors begin with the path.
void write_bytes(const std::filesystem::path& path, std::string_view text);

/// Calls `action`, and begins any error from it with the path.
template <class Action>
auto about(const std::filesystem::path& path, Action action) {
  return sporkle::about(path.native(), action);
}

}  // namespace sporkle::io
