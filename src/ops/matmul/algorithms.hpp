#pragma once

#include "ops/matmul/problem.hpp"
#include "plan/algorithm.hpp"

namespace sporkle::matmul {

using Algorithm = plan::Algorithm<Problem>;

Algorithm cpu_tiled();
Algorithm cpu_gemv();
Algorithm cpu_float64();
Algorithm gpu_tiled();
Algorithm gpu_matrix_tiled();
Algorithm gpu_gemv();
Algorithm portable_tiled(hal::Code code);

}  // namespace sporkle::matmul
