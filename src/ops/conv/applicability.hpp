// The rules that hold for an algorithm on every kind of device.
#pragma once

#include <cstdint>
#include <string>

#include "ops/conv/problem.hpp"

namespace sporkle::conv {

inline std::string depthwise_refusal(const Problem& problem) {
  if (problem.channels != 1 || problem.filters != 1) {
    return "it needs as many groups as there are channels and filters";
  }
  return problem.input_layout == problem.output_layout ? "" : "it cannot transpose";
}

/// Tiles of 4 spread a NaN, and round several times worse.
inline std::int64_t largest_winograd_tile(const Problem& problem) {
  return problem.precision == Precision::fast ? 4 : 2;
}

}  // namespace sporkle::conv
