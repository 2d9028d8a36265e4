// What the two algorithms on matrix units share; matrix_operands.glsl is its other half.
#pragma once

#include "ops/conv/gpu/arguments.hpp"
#include "ops/conv/problem.hpp"
#include "ops/gemm/gpu/matrix_tile.hpp"
#include "shaders/pack_matrices.hpp"

namespace sporkle::conv {

inline linalg::MatrixOperands matrix_operands(const Problem& problem,
                                              const hal::Capabilities& device) {
  linalg::MatrixOperands operands =
      linalg::MatrixOperands::of(problem.dtype, problem.weight_dtype, device);
  operands.are_codes = problem.integers.has_value();
  return operands;
}

/// Why the device's matrix units cannot take the problem's operands, or empty if they can.
inline std::string matrix_refusal(const Problem& problem, const hal::Capabilities& device) {
  if (problem.integers && device.matrix_units && device.matrix_units->int8_depth == 0)
    return "the device's matrix units do not take int8";
  return linalg::MatrixOperands::refusal(problem.dtype, problem.weight_dtype, problem.precision,
                                         device);
}

/// Tells `multiply` how the weights are packed, and gives the kernel that packs them. Both still
/// lack the panels' extents.
inline linalg::Arguments matrix_packer(const Problem& problem,
                                       const linalg::MatrixOperands& operands, bool pads_channels,
                                       linalg::Arguments& multiply) {
  // In whole octets for each thread, and whole matrices for each workgroup that packs them.
  const std::int64_t elements = operands.units.shape.depth * operands.units.shape.columns;
  const bool may_deal = elements % (8 * operands.units.subgroup_threads) == 0 &&
                        2 * linalg::kElementThreads % elements == 0;
  linalg::Arguments pack = filter_arguments(shaders::pack_matrices, problem);
  operands.declare(pack);
  for (linalg::Arguments* const arguments : {&pack, &multiply})
    arguments->constants(
        {{"MAY_DEAL", linalg::flag(may_deal)}, {"PADS_CHANNELS", linalg::flag(pads_channels)}});
  return pack;
}

/// What it costs to fetch each of the input's channels, beyond its share of an octet's load.
inline double gather_cost(const Problem& problem) {
  constexpr double kGather = linalg::MatrixTile::kGatherCost;
  if (problem.input_layout == Layout::nchw)
    return problem.channels % 8 == 0 ? kGather / 3 : kGather;
  if (problem.channels % 8 == 0) return 0;
  if (problem.channels % 4 == 0) return kGather / 6;
  return problem.channels % 2 == 0 && problem.dtype == DType::float16 ? kGather / 2 : kGather;
}

inline std::int64_t addends_of(const Problem& problem) {
  return linalg::flag(problem.has_residual) + linalg::flag(problem.tail.has_operand);
}

}  // namespace sporkle::conv
