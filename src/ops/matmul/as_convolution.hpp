#pragma once

#include "ops/conv/problem.hpp"
#include "ops/matmul/problem.hpp"

namespace sporkle::matmul {

/// The 1x1 convolution that has the same sums, with a group for each product. It says nothing of
/// the strides or the scale.
inline conv::Problem as_convolution(const Problem& problem) {
  return {.groups = problem.products(),
          .channels = problem.k,
          .filters = problem.n,
          .x = {.input = problem.m, .output = problem.m},
          .input_layout = Layout::nhwc,
          .output_layout = Layout::nhwc,
          .dtype = problem.dtype,
          .weight_dtype = problem.b_dtype,
          .bias_dtype = problem.bias_dtype,
          .activation = problem.activation,
          .precision = problem.precision};
}

/// The convolution that is the whole of a single product on dense operands, with no scale. Its
/// algorithms pack B, and may use tensor cores.
inline conv::Problem as_packed_product(const Problem& problem) {
  conv::Problem product = as_convolution(problem);
  product.input_layout = problem.a.is_transposed ? Layout::nchw : Layout::nhwc;
  product.weights_transposed = !problem.b.is_transposed;
  return product;
}

}  // namespace sporkle::matmul
