#pragma once

#include <cstdint>
#include <optional>

#include "ops/gemm/gpu/arguments.hpp"
#include "ops/gemm/placement.hpp"
#include "ops/gemm/requantisation.hpp"
#include "ops/gemm/summation.hpp"
#include "sporkle/activation.hpp"
#include "sporkle/types.hpp"

namespace sporkle::linalg {

/// What follows a sum on a GPU: the bias, the residual, the activation, the tail and the store.
struct Epilogue {
  /// What a model fuses into a convolution, as conv::Problem has it.
  struct Fused {
    Slice residual;
    Slice operand;
    Slice output;
    Shuffle shuffle;
    std::int64_t height;  ///< Of the sums' image, as is the width.
    std::int64_t width;
    bool has_tail;
    bool has_operand;
    std::int64_t vectors;
  };

  DType dtype;
  std::optional<DType> bias_dtype;
  bool has_residual;
  Activation activation;
  std::int64_t biases;       ///< The columns of a product, or the filters of a convolution.
  std::int64_t bias_stride;  ///< So many outputs in a row share their bias.
  bool columns_adjacent;     ///< That is 1 at every size.
  std::optional<Fused> fused{};
  std::optional<Requantisation> integers{};

  /// Adds the constants of epilogue.glsl and summation.glsl.
  void declare(Arguments& arguments) const;
  /// Adds the sizes that a shuffle needs, for a kernel that has not those of problem.glsl.
  void declare_image(Arguments& arguments) const;
};

}  // namespace sporkle::linalg
