// Convolutions of 8-bit codes, which are problems with `integers`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/conv/algorithms.hpp"

namespace sporkle::conv {

std::vector<Algorithm> integer_algorithms();
Algorithm cpu_integer_gemm();
constexpr std::string_view kPortableIntegers = "naive";  ///< The name of the next.
Algorithm portable_integer_conv(hal::Code code);

/// Every algorithm needs whole words of codes, which a miniature may lack.
std::string lacks_whole_words(const Problem& problem, const hal::Capabilities& device);

/// Their random values make most results lie between the limits.
std::vector<std::optional<plan::Operand>> integer_operands(const Problem& problem);

/// The error is the share of the outputs that no order of float32 arithmetic could give. It shares
/// no code with the kernels, and the values are dense.
Check check_integers(const Problem& problem, plan::Values values, ThreadPool& threads);

}  // namespace sporkle::conv
