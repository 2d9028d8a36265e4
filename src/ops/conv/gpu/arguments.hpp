// A problem as the constants and sizes that its shaders declare.
#pragma once

#include <cstdint>

#include "ops/conv/problem.hpp"
#include "ops/gemm/gpu/arguments.hpp"
#include "ops/gemm/gpu/split_k.hpp"

namespace sporkle::conv {

/// For filters.glsl, in a kernel that packs, with a thread for each element.
linalg::Arguments filter_arguments(const hal::Shader& shader, const Problem& problem);

/// For problem.glsl and epilogue.glsl. They take nine of the launch parameters.
linalg::Arguments problem_arguments(const hal::Shader& shader, const Problem& problem,
                                    plan::Sizes sizes);

linalg::SplitK split_k(const Problem& problem, std::int64_t splits,
                       plan::Sizes sizes = plan::Sizes::constants);

/// The launch of a kernel that includes split_k.glsl, and the one that adds its splits, if any. It
/// reads its weights from the slot `weights`.
plan::Recipe split_k_recipe(const Problem& problem, std::int64_t splits, plan::Sizes sizes,
                            linalg::Arguments& multiply, plan::Slot weights,
                            const plan::Workload& multiplying, const hal::Capabilities& device);

}  // namespace sporkle::conv
