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

inline std::string winograd_refusal(const Problem& problem) {
  const auto suits = [](const Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return suits(problem.y) && suits(problem.x) ? ""
                                              : "it needs a 3x3 kernel with no stride or dilation";
}

/// Tiles of 4 spread a NaN, and round several times worse.
inline std::int64_t largest_winograd_tile(const Problem& problem) {
  return problem.precision == Precision::fast ? 4 : 2;
}

}  // namespace sporkle::conv
