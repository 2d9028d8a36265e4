// What the standard library cannot do with files. A function that fails gives false, null or
// nothing, and last_error() then says why. Programs that are started later inherit no open file.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace sporkle::os {

/// Why this thread's last call to the system failed.
std::string last_error();

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using FileHandle = std::unique_ptr<std::FILE, CloseFile>;

FileHandle open_to_read(const std::filesystem::path& path);
/// Reads the bytes, which outlive it, as a file.
FileHandle open_memory(std::span<const std::byte> bytes);
FileHandle open_to_write(const std::filesystem::path& path);
/// Fails if the name is taken.
FileHandle create_new(const std::filesystem::path& path);
/// A file that vanishes, even if the process is killed, unless give_name() is called. Not every
/// file system has such files.
FileHandle create_nameless(const std::filesystem::path& folder);
/// The name must be free, and on the file's own file system.
bool give_name(std::FILE* nameless, const std::filesystem::path& path);

/// The descriptor that a name such as /dev/fd/1 stands for.
std::optional<int> descriptor_named(const std::filesystem::path& path);
/// Writes where the descriptor does, and keeps its position or its appending.
FileHandle share_to_write(int descriptor);

bool seek(std::FILE* file, std::uint64_t position);
/// Fills `bytes` whatever the file's position, so that threads may share a file. Gives the count,
/// which is less only where the file ends.
std::optional<std::size_t> read_at(std::FILE* file, std::uint64_t position,
                                   std::span<std::byte> bytes);
/// Keeps the first `bytes`, and drops whatever is still buffered.
bool cut_and_rewind(std::FILE* file, std::uint64_t bytes);
/// Waits until what has been flushed is on the disk, if there is one.
bool sync_to_disk(std::FILE* file);
/// Lets only its owner write the file, where the file system has permissions.
void close_to_others(std::FILE* file);

/// Two names of one file have the same identity.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;

struct FileStatus {
  FileIdentity identity;
  std::uint64_t bytes;
  std::chrono::nanoseconds modified;
  bool is_regular;
  bool is_read_only;         ///< Its permissions let nobody write it.
  bool is_closed_to_others;  ///< Only this user and the administrator can change it.
};

/// Follows links.
std::optional<FileStatus> status_of(const std::filesystem::path& path);
std::optional<FileStatus> status_of(std::FILE* file);

bool may_write(const std::filesystem::path& path);
bool may_write_in(const std::filesystem::path& folder);
bool may_list(const std::filesystem::path& folder);

/// Makes a folder that only this user can enter, unless the name is taken.
bool make_private_folder(const std::filesystem::path& folder);
/// Makes a new folder that only this user can enter, whose name begins with `stem`.
std::optional<std::filesystem::path> make_unique_folder(const std::filesystem::path& stem);

}  // namespace sporkle::os
