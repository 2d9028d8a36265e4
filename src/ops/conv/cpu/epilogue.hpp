#pragma once

#include <cstdint>
#include <optional>

#include "device/source.hpp"
#include "ops/conv/cpu/simd.hpp"
#include "ops/conv/cpu/tile.hpp"
#include "ops/conv/problem.hpp"

namespace sporkle::conv {

/// The activation, if finished sums can leave the registers as outputs. The residual then has the
/// output's strides.
std::optional<Clamp> clamp_in_registers(const Problem& problem);

/// Finished sums, bias included, for some filters of a tile.
struct SumBlock {
  float* values;
  Layout layout;  ///< It need not be the output's.
  ImageAxes strides;
  std::int64_t floats;  ///< Gaps included.
  std::int64_t first_filter;
  std::int64_t filters;
};

/// Adds the residual, applies the activation and the tail, and stores, while the sums are still in
/// the cache. `spare` has room for `sums.floats`.
void finish(const SimdKernels& simd, const Problem& problem, const Tile& tile, const SumBlock& sums,
            const hal::NativeKernel::Buffers& buffers, float* spare);

}  // namespace sporkle::conv
