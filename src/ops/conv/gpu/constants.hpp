// A problem as the constants that problem.glsl and epilogue.glsl expect.
#pragma once

#include <vector>

#include "device/source.hpp"
#include "ops/conv/problem.hpp"

namespace sporkle::conv {

using Constants = std::vector<hal::GlslSource::Constant>;

/// The workgroup size of the kernels that have one thread per element.
constexpr std::int64_t kElementThreads = 256;

/// `extra`, and what depends on the weights alone, so that all input sizes share the program.
Constants weight_constants(const Problem& problem, Constants extra);

/// `extra`, and the whole problem.
Constants problem_constants(const Problem& problem, Constants extra);

}  // namespace sporkle::conv
