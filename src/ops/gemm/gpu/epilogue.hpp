#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "ops/gemm/gpu/arguments.hpp"
#include "ops/gemm/summation.hpp"
#include "sporkle/activation.hpp"
#include "sporkle/types.hpp"

namespace sporkle::linalg {

/// What follows a sum on a GPU: the bias, the residual, the activation and the store.
struct Epilogue {
  DType dtype;
  std::optional<DType> bias_dtype;
  bool has_residual;
  Activation activation;
  std::int64_t biases;       ///< The columns of a product, or the filters of a convolution.
  std::int64_t bias_stride;  ///< So many outputs in a row share their bias.
  bool columns_adjacent;     ///< That is 1 at every size.

  /// Adds the constants of epilogue.glsl and summation.glsl.
  void declare(Arguments& arguments) const {
    arguments.constants({{"HALF", flag(dtype == DType::float16)},
                         {"HAS_BIAS", flag(bias_dtype.has_value())},
                         {"BIAS_HALF", flag(bias_dtype == DType::float16)},
                         {"HAS_RESIDUAL", flag(has_residual)},
                         {"COLUMNS_ADJACENT", flag(columns_adjacent)},
                         {"ACTIVATION", static_cast<std::int64_t>(activation.kind)},
                         {"SLOPE_BITS", std::bit_cast<std::int32_t>(activation.slope)},
                         {"PLAIN_BLOCKS", kPlainBlocks}});
  }
};

}  // namespace sporkle::linalg
