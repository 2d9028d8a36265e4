// Turns the operands of `gemm` into a Problem, by the rules of numpy.matmul, or into an InputError
// that gives the rule and the values received.
#pragma once

#include <optional>

#include "ops/conv/validate.hpp"
#include "ops/matmul/problem.hpp"
#include "sporkle/gemm.hpp"

namespace sporkle::matmul {

/// A valid call on dense operands, any of whose extents may be zero.
struct Call {
  struct Shapes {
    Shape a;
    Shape b;
  };

  conv::TensorType output;
  Problem problem;  ///< It means nothing if the output is empty.
  /// If given, the problem is for operands that are first broadcast to these shapes. That is so if
  /// two batch strides cannot describe them, or if the sums are empty: they then have one zero.
  std::optional<Shapes> expanded;
};

/// The request's input is `a`, and its weights are `b`.
Call validate(const conv::Request& request, const GemmOptions& options);

}  // namespace sporkle::matmul
