#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sporkle/export.h"

namespace sporkle {

/// The function applied to each output last, after the bias and the residual. Passes NaN on.
struct Activation {
  enum class Kind : std::uint8_t {
    none,
    relu,
    relu6,
    leaky,  ///< x where x >= 0, else slope * x.
    sigmoid,
    silu,
    tanh,
    gelu,  ///< The exact form, with erf.
    hardswish,
  };

  Kind kind = Kind::none;
  float slope = 0.01F;  ///< Only `leaky` reads it.

  bool operator==(const Activation&) const = default;
};

/// Reads a Kind's name, or "leaky:SLOPE".
SPORKLE_API Activation parse_activation(std::string_view text);

SPORKLE_API std::string to_string(const Activation& activation);

}  // namespace sporkle
