#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace sporkle {

/// What the cache on disk holds; see docs/tuning.md.
struct CacheInfo {
  struct Section {
    std::string name;
    std::int64_t entries = 0;
    std::uint64_t bytes = 0;
    std::uint64_t max_bytes = 0;
  };

  std::filesystem::path folder;  ///< Empty if there is no cache.
  std::vector<Section> sections;
};

}  // namespace sporkle
