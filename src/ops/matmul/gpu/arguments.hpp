// A problem as the constants and sizes that its shaders declare.
#pragma once

#include "ops/gemm/gpu/epilogue.hpp"
#include "ops/matmul/problem.hpp"

namespace sporkle::matmul {

linalg::Epilogue epilogue_of(const Problem& p);

/// For operands.glsl and epilogue.glsl.
linalg::Arguments arguments_of(const hal::Shader& shader, const Problem& p, plan::Sizes sizes);

}  // namespace sporkle::matmul
