// Blocked summation, which keeps a sum's error from growing with its length.
//
// Where the terms are alike, every addition rounds the same way, and a chain of n float32 additions
// loses up to n times 2.2e-8 of its total. So a kernel sums a block of terms from zero, and adds
// the block to a total. No path from a term to an output then has over 220 plain additions, which
// is within the 5e-6 of the precision `strict`.
#pragma once

#include <cstdint>

#include "sporkle/types.hpp"

namespace sporkle::linalg {

/// The most terms in a block.
constexpr std::int64_t kBlockTerms = 160;

/// The most blocks that a plain total takes. One of more blocks is compensated, or kept in float64.
constexpr std::int64_t kPlainBlocks = 24;

/// The most terms that may be added to the bias one by one. Each is rounded at the bias's size,
/// which may be far above theirs.
constexpr std::int64_t kTermsAfterBias = 81;

/// A sum of integers is one block, however long it is.
constexpr std::int64_t kExactTerms = INT32_MAX;

/// Blocks may be longer by as much as the contract is looser.
constexpr std::int64_t block_terms(DType dtype, Precision precision) {
  if (dtype == DType::float16) return 100 * kBlockTerms;
  return precision == Precision::fast ? 10 * kBlockTerms : kBlockTerms;
}

/// How a GPU's kernel totals its blocks. Each way takes more registers than the one before, and
/// would serve for its sums too.
enum class Summation : std::uint8_t { one_block, plain, compensated };

constexpr Summation summation_for(std::int64_t blocks) {
  if (blocks == 1) return Summation::one_block;
  return blocks <= kPlainBlocks ? Summation::plain : Summation::compensated;
}

}  // namespace sporkle::linalg
