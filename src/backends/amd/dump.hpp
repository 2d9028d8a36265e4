// Every packet that is submitted, as text that the decoder reads. Thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "backends/amd/settings.hpp"
#include "os/file.hpp"

namespace sporkle::amd {

class Dump {
 public:
  /// Appends to the file. With no path, it does nothing.
  explicit Dump(const std::filesystem::path& path);

  /// They are in the file when it returns, in case the machine then hangs.
  void add(Format format, std::span<const std::uint32_t> packets, std::string_view place) const;

 private:
  os::FileHandle file_;
};

}  // namespace sporkle::amd
