// A large file need not be in memory, but users overwrite files that are in use. A mapping would
// then change under its reader, or end the process with SIGBUS, so parts are read on demand
// instead.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "core/pinned.hpp"
#include "io/file.hpp"
#include "os/read_lease.hpp"

namespace sporkle::io {

/// The contents that a file had when it was opened. Thread-safe.
///
/// The file stays open, so replacing or deleting it changes nothing. Under a lease, it is copied to
/// memory just before anybody writes it. With no lease, a file that this user can write is copied
/// at once, and any other is checked at each read.
class Snapshot : Pinned {
 public:
  /// Its errors begin with the path.
  Snapshot(std::filesystem::path path, std::uint64_t most_bytes);
  explicit Snapshot(std::string contents);
  ~Snapshot();

  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// The range must be within the size. Throws InputError, with the path, if the contents are lost.
  void read(std::uint64_t position, std::span<std::byte> bytes) const;
  [[nodiscard]] std::string contents() const;

 private:
  [[nodiscard]] bool looks_unchanged() const;
  [[noreturn]] void refuse() const;
  /// `release` ends the lease, if there is one.
  void copy_to_memory(const os::ReadLease::Release& release = {});
  /// Returns false if the file ends first.
  [[nodiscard]] bool read_file(std::uint64_t position, std::span<std::byte> bytes) const;

  std::filesystem::path path_;
  std::uint64_t size_ = 0;
  std::unique_ptr<InputFile> file_;
  std::string copy_;
  std::atomic<bool> is_copied_ = false;
  std::unique_ptr<os::ReadLease> lease_;  ///< It ends first, since it calls back.
};

}  // namespace sporkle::io
