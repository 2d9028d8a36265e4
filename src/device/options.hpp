#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string_view>

#include "device/disk_cache.hpp"
#include "sporkle/device_info.hpp"

namespace sporkle::hal {

/// What a user can switch off, to work around a driver, and what the tests switch off to reach
/// every fallback.
enum class Feature : std::uint8_t {
  vulkan,
  opengl,
  avx2,
  avx512,
  extended_limits,     ///< Workgroups, descriptors and shared memory beyond the baseline.
  float16_storage,     ///< Without it, halves are stored with atomics on their word.
  float_controls,      ///< Asking the driver to preserve NaN and infinity.
  persistent_mapping,  ///< Without it, OpenGL copies through glBufferSubData.
  matrix_units,
  device_memory,   ///< Without it, tensors are in system memory.
  unified_memory,  ///< Without it, transfers are staged as on a discrete card.
  copy_queues,
  buffer_addresses,  ///< Without it, Vulkan binds buffers through descriptors.
  float64,
  int64,
  amd,
  timer_queries,  ///< Without it, OpenGL is timed by the host.
  pm4,            ///< Without it, AMD's launches are AQL packets.
  subgroups,
  float16_arithmetic,
  integer_dot_products,
};

Feature parse_feature(std::string_view name);
std::string_view to_string(Feature feature);

struct Options {
  int threads = 1;
  std::set<Feature> disabled{};
  std::shared_ptr<DiskCache> cache = std::make_shared<DiskCache>();
  std::optional<int> local_rank{};
  std::string c_compiler = "cc";
  std::string amd_compiler{};  ///< If empty, it is looked for.
  std::filesystem::path amd_dump{};

  /// Whether a feature that the device may have `offered` is used. If so, lists it in `info`.
  bool use(Feature feature, bool offered, DeviceInfo& info) const;
};

}  // namespace sporkle::hal
