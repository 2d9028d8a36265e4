// What becomes of the sums of a layer that multiplies 8-bit codes.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "core/elements.hpp"

namespace sporkle::linalg {

/// The form of an integer layer. Its weights are int8, and its sums are int32 and exact. An input
/// code of uint8 counts as itself less 128.
///
/// With its filter's column of the `Factors`, and with the `Levels`, a sum then becomes:
///
///     whole = sum + offset                              the result, if that is int32
///     y = whole * scale + bias
///     y = round(clamp(y, first_least, first_most)) * step       if it `rounds_first`
///     y = y + (residual - residual_zero) * residual_step        if it has a residual
///     y = clamp(y, least, most)                         the result, if that is float32
///     code = round(y) + zero
///
/// Ties round to even.
struct Requantisation {
  /// The rows of a table of words, which has a column for each filter. The last two are float32.
  enum Factors : std::uint8_t { kOffsets, kScales, kBiases, kRows };

  /// The numbers that all filters share. They are an operand, so that layers can share a kernel.
  struct Levels {
    static constexpr std::int64_t kCount = 8;

    float first_least = 0;
    float first_most = 0;
    float step = 1;
    float residual_step = 0;
    float residual_zero = 0;
    float least = -std::numeric_limits<float>::infinity();
    float most = std::numeric_limits<float>::infinity();
    float zero = 0;

    using List = std::array<float, kCount>;
  };

  /// The channels and the filters are multiples of this, so that codes come in whole words.
  static constexpr std::int64_t kGrain = 4;

  DType input = DType::int8;
  DType residual = DType::int8;
  DType output = DType::int32;
  std::int32_t padding = 0;  ///< The input's code outside the image.
  bool rounds_first = false;

  [[nodiscard]] bool gives_codes() const { return is_code(output); }
  /// Four codes of padding.
  [[nodiscard]] std::int32_t padding_word() const {
    return static_cast<std::int32_t>(static_cast<std::uint8_t>(padding) * 0x01010101U);
  }

  bool operator==(const Requantisation&) const = default;
};

}  // namespace sporkle::linalg
