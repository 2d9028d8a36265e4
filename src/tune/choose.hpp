#pragma once

#include <string_view>

#include "device/runtime.hpp"
#include "plan/operation.hpp"
#include "sporkle/report.hpp"

namespace sporkle::tune {

struct Decision {
  plan::Candidate candidate;
  Explanation explanation;
};

/// The candidate with the least predicted time, from `algorithm` alone unless that is empty.
/// Throws if the device cannot hold the operands, or the algorithm is unknown or does not apply.
Decision choose(const hal::Runtime& runtime, const plan::Operation& operation,
                std::string_view algorithm);

}  // namespace sporkle::tune
