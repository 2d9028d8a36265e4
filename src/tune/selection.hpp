// Selects the few kernels with which a layer runs at all of its later sizes.
//
// Those sizes are not known yet, so a ladder of them is made up around the one in hand, and the
// cost model says which kernels cover it best. They all read one packing of the weights: that of
// the layer's first size, unless it would leave the others much slower.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "plan/operation.hpp"
#include "tune/spills.hpp"
#include "tune/tuner.hpp"

namespace sporkle::tuning {

/// A candidate, and an operation of which it is one.
struct Example {
  std::shared_ptr<const plan::Operation> operation;
  plan::Candidate candidate;
};

/// For sizes such as that of `operation`, in a layer that first ran as `first`. None of them
/// is known to be wrong, or is ruled out by `spills`.
std::vector<Example> select_kernels(Tuner& tuner, const Example& first,
                                    const plan::Operation& operation, std::string_view algorithm,
                                    const SpillRecord& spills);

}  // namespace sporkle::tuning
