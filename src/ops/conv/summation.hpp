// Blocked summation, which keeps a sum's error from growing with its length.
//
// Where the terms are alike, every addition rounds the same way, and a chain of n float32 additions
// loses up to n times 2.2e-8 of its total. So a kernel sums a block of terms from zero, and adds
// the block to a total. No path from a term to an output then has over 220 plain additions, which
// is within the 5e-6 of the precision `strict`.
#pragma once

#include <cstdint>

#include "ops/conv/problem.hpp"

namespace sporkle::conv {

/// The most terms in a block.
constexpr std::int64_t kBlockTerms = 160;

/// The most blocks that a plain total takes. One of more blocks is compensated, or kept in float64.
constexpr std::int64_t kPlainBlocks = 24;

/// The most terms that may be added to the bias one by one. Each is rounded at the bias's size,
/// which may be far above theirs.
constexpr std::int64_t kTermsAfterBias = 81;

/// Blocks may be longer by as much as the contract is looser.
constexpr std::int64_t block_terms(const Problem& problem) {
  if (problem.dtype == DType::float16) return 100 * kBlockTerms;
  return problem.precision == Precision::fast ? 10 * kBlockTerms : kBlockTerms;
}

}  // namespace sporkle::conv
