// The portable kernel takes any strides, so matrix products run on it too.
#pragma once

#include <array>
#include <cstdint>

#include "core/shape.hpp"
#include "ops/builtin/library.hpp"
#include "ops/conv/problem.hpp"
#include "plan/operation.hpp"

namespace sporkle::conv {

/// Where the kernel finds its operands' elements.
struct Addressing {
  /// The groups form a grid with so many in a row, and each operand has two strides for them.
  std::int64_t inner_groups = 1;
  std::array<std::int64_t, 2> input_groups;
  std::array<std::int64_t, 2> weight_groups;
  std::array<std::int64_t, 2> output_groups;

  // Strides within a group.
  ImageAxes input;
  ImageAxes output;
  std::int64_t filter_stride;
  std::int64_t term_stride;

  std::int64_t biases;  ///< The filters of all groups take them in turn.
  float scale = 1;      ///< Of each sum.
};

/// The kernel for that definition, which is kept for good. Thread-safe.
const builtin::Kernel& portable_kernel(const builtin::Definition& definition,
                                       const hal::Capabilities& device);

/// For a configuration of portable_implicit_gemm().
plan::Recipe portable_recipe(const Problem& problem, const Addressing& addressing,
                             const plan::Configuration& configuration,
                             const hal::Capabilities& device);

}  // namespace sporkle::conv
