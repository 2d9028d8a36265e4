// The CPU's strided copies, which convert between an array's elements and the words of a chain.
#pragma once

#include <array>
#include <cstdint>

#include "device/capabilities.hpp"
#include "sporkle/types.hpp"

namespace sporkle::builtin {

/// Two axes of elements, the inner one first. The source and the target do not overlap.
struct Tile {
  using Pair = std::array<std::int64_t, 2>;

  Pair extents;
  const void* from;
  Pair from_strides;
  void* to;
  Pair to_strides;
};

using Move = void (*)(const Tile& tile);

/// The moves for one of Storage's units.
struct Moves {
  Move load;   ///< To words.
  Move store;  ///< From words.
  Move copy;   ///< To the same unit.
};

Moves host_moves(DType unit, hal::Simd simd);

}  // namespace sporkle::builtin
