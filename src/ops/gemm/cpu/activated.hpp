#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "sporkle/activation.hpp"

namespace sporkle::linalg {

/// The activations of the kernels that compute in float64.
inline double activated(double x, Activation::Kind kind, double slope) {
  const auto gate = [&](double offset) { return std::min(std::max(x + offset, 0.0), 6.0); };
  using enum Activation::Kind;
  // clang-format off
  switch (kind) {
    case none:      break;
    case relu:      return x < 0 ? 0 : x;
    case relu6:     return gate(0);
    case leaky:     return x < 0 ? slope * x : x;
    case sigmoid:   return 1 / (1 + std::exp(-x));
    case silu:      return x / (1 + std::exp(-x));
    case tanh:      return std::tanh(x);
    case gelu:      return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case hardswish: return x * gate(3) / 6;
  }
  // clang-format on
  return x;
}

}  // namespace sporkle::linalg
