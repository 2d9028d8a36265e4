// The rules by which pools of memory match their idle blocks to requests.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "core/math.hpp"

namespace sporkle {

/// Rounds up to one of eight sizes per power of two, so that similar requests share blocks and at
/// most an eighth is wasted.
inline std::size_t size_class(std::size_t bytes) {
  return round_up(bytes, std::max<std::size_t>(std::bit_floor(bytes) / 8, 1));
}

/// Whether an idle block should be given to a request. A large one also serves requests down to
/// half of its size, so that sizes that vary need few blocks.
inline bool serves(std::size_t block_bytes, std::size_t wanted_bytes) {
  constexpr std::size_t kLarge = 256 * kKiB;
  return block_bytes == wanted_bytes ||
         (wanted_bytes >= kLarge && wanted_bytes < block_bytes && block_bytes / 2 < wanted_bytes);
}

}  // namespace sporkle
