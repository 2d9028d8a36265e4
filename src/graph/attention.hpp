// The parts of an Attention node's decomposition, which the operators that show their scores share.
#pragma once

#include <span>

#include "graph/builder.hpp"

namespace sporkle::model {

/// A mask with the value that it reads, which is broadcast to the scores.
struct AppliedMask {
  attention::Mask mask;
  Id operand;
};

/// The scores after those masks. They are over so many keys, but may still be broadcast along them.
Id masked_scores(Builder& b, Id scores, std::span<const AppliedMask> masks, const Dim& keys);

/// Zeros in the rows of the queries to whose every key the masks give -infinity.
Id zero_blind_rows(Builder& b, Id x, std::span<const AppliedMask> masks, const Dim& keys);

/// The node's result, in that dtype. The masks have as many axes as the heads. It is decomposed if
/// no kernel could take it.
Id attend(Builder& b, const std::array<Id, 3>& heads, std::vector<AppliedMask> masks, Attention how,
          DType dtype);

}  // namespace sporkle::model
