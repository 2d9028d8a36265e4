// The rules by which pools of memory match their idle blocks to requests.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "core/math.hpp"

namespace sporkle {

constexpr std::size_t kSmallBlockBytes = 64 * kKiB;

/// Rounds up, so that similar requests share blocks. A small one goes to a power of two, and any
/// other to one of eight sizes per power of two, which wastes at most an eighth.
inline std::size_t size_class(std::size_t bytes) {
  if (bytes <= kSmallBlockBytes) return std::bit_ceil(bytes);
  return round_up(bytes, std::bit_floor(bytes) / 8);
}

/// For a block that replaces smaller ones. Sizes that have grown will grow again, so one of modest
/// size goes to the next power of two.
inline std::size_t grown_size(std::size_t bytes) {
  constexpr std::size_t kMostRounded = 16 * kMiB;
  return bytes <= kMostRounded ? std::bit_ceil(bytes) : bytes;
}

/// Whether an idle block should be given to a request. A large one also serves requests down to
/// half of its size, so that sizes that vary need few blocks.
inline bool serves(std::size_t block_bytes, std::size_t wanted_bytes) {
  return block_bytes == wanted_bytes ||
         (wanted_bytes > kSmallBlockBytes && wanted_bytes < block_bytes &&
          block_bytes / 2 < wanted_bytes);
}

}  // namespace sporkle
