// The operands of a map, and the strides by which it walks them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

#include "ops/builtin/chain.hpp"
#include "ops/builtin/frame.hpp"

namespace sporkle::builtin {

/// Elements of an array that has `size` of them.
struct Strided {
  Operand buffer;
  std::int64_t size;
  std::int64_t first;
  std::span<const std::int64_t> strides;
};

/// A scalar is a float for bool and the floats of up to 32 bits. A float64 is given as its bits.
using MapInput = std::variant<Strided, float, std::int64_t>;

/// The low or the high word of a scalar that is an integer.
std::int32_t word_of(const MapInput& scalar, std::int32_t word);

/// A map's axes, with the strides of the inputs that are arrays and then those of the output. There
/// is at least one axis, and the innermost comes first.
struct Walk {
  static constexpr std::size_t kMostPaths = Chain::kMostArrays + 1;

  using Axes = std::array<std::int64_t, kMaxRank>;
  struct Path {
    Operand buffer;
    std::int64_t first;
    Axes strides;
  };

  /// Checks that each path stays inside its array.
  Walk(std::span<const std::int64_t> extents, std::span<const MapInput> inputs,
       const Strided& output);

  /// Drops the axes of one element, and joins those that every path walks as one.
  void join_axes();

  [[nodiscard]] std::span<Path> paths() { return std::span(all_paths).first(path_count); }
  [[nodiscard]] std::span<const Path> paths() const {
    return std::span(all_paths).first(path_count);
  }

  std::size_t rank;
  Axes shape{1};
  std::size_t path_count = 0;
  std::array<Path, kMostPaths> all_paths{};
};

}  // namespace sporkle::builtin
