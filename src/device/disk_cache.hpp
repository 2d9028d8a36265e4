// What is worth keeping between runs, one file per entry.
//
// An entry holds its key and a checksum, and is published by an atomic rename. So there are no
// locks, any number of processes may share the folder, over a network too, and damage is a miss.
// The cache holds code that gets run, so it is used only if nobody else can write to it.
// Thread-safe.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/math.hpp"
#include "core/pinned.hpp"
#include "core/warn.hpp"
#include "sporkle/cache.hpp"

namespace sporkle::hal {

/// 128 bits, in hexadecimal: for keys that would otherwise hold a whole source.
std::string digest(std::string_view text);

class DiskCache : Pinned {
 public:
  /// Each is bounded by itself. Tuning results cannot be rebuilt, so none is ever dropped for room.
  enum class Section : std::uint8_t { spirv, pipelines, programs, checks, tuning, probes, native };

  struct Entry {
    std::string key;
    std::string value;
  };

  /// With no folder, it keeps nothing.
  DiskCache() = default;
  DiskCache(std::filesystem::path folder, Warn warn, std::uint64_t section_bytes = 128 * kMiB);

  std::optional<std::string> load(Section section, std::string_view key);

  /// Returns whether it was kept. The first failure gives a warning.
  bool store(Section section, std::string_view key, std::string_view value);

  /// Throws DeviceError if the section is there and cannot be used.
  std::vector<Entry> entries(Section section);
  [[nodiscard]] CacheInfo info();

  /// Removes entries, and nothing else that the folder may hold.
  void clear();

 private:
  [[nodiscard]] std::filesystem::path folder_of(Section section) const;
  bool is_private(Section section);
  void trim(Section section) const;
  void complain(std::string_view reason);

  std::filesystem::path folder_;
  Warn warn_;
  std::uint64_t section_bytes_ = 0;
  std::once_flag complained_;
  std::array<std::atomic<std::uint64_t>, 7> bytes_until_trim_{};
};

}  // namespace sporkle::hal
