// Sizes that are near enough to share a configuration.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "plan/operation.hpp"

namespace sporkle::tuning {

/// An operation's extents, each rounded up to a power of two or to one and a half times one. Stored
/// tuning results name their bucket, so this rule never changes.
using Bucket = plan::Extents;

inline Bucket bucket_of(const plan::Extents& extents) {
  Bucket bucket{};
  std::ranges::transform(extents, bucket.begin(), [](std::int64_t extent) {
    const auto power = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(extent)));
    const std::int64_t between = power / 4 * 3;
    return extent <= between ? between : power;
  });
  return bucket;
}

}  // namespace sporkle::tuning
