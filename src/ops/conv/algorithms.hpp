#pragma once

#include "ops/conv/problem.hpp"
#include "plan/algorithm.hpp"

namespace sporkle::conv {

using Algorithm = plan::Algorithm<Problem>;

/// Of every kind of code, in one order.
const std::vector<Algorithm>& algorithms(DType dtype);

Algorithm cpu_implicit_gemm();
Algorithm cpu_winograd();
Algorithm cpu_depthwise();
Algorithm cpu_grouped();
Algorithm cpu_planar_gemm();
Algorithm cpu_tap_gemm();
Algorithm cpu_naive();
Algorithm cpu_float64_gemm();
Algorithm gpu_implicit_gemm();
Algorithm gpu_matrix_gemm();
Algorithm gpu_matrix_window();
Algorithm gpu_winograd();
Algorithm gpu_depthwise();
Algorithm gpu_naive();
Algorithm portable_implicit_gemm(hal::Code code);

}  // namespace sporkle::conv
