// Narrowing an operation's proposals down to candidates, by prediction alone.
#pragma once

#include <string_view>
#include <vector>

#include "device/capabilities.hpp"
#include "plan/operation.hpp"

namespace sporkle::tuning {

/// Throws if the device cannot hold the operands.
std::vector<plan::Proposal> proposals_for(const DeviceInfo& info, const hal::Capabilities& device,
                                          const plan::Operation& operation);

/// Every candidate, from `algorithm` alone unless that is empty, with the least predicted time
/// first. Throws InputError if the algorithm is unknown or does not apply.
std::vector<plan::Candidate> ranked(const std::vector<plan::Proposal>& proposals,
                                    std::string_view algorithm, std::string_view operation,
                                    std::string_view device);

/// Whether two candidates of one algorithm differ in at most one parameter.
bool are_neighbours(const plan::Candidate& a, const plan::Candidate& b);

/// Those of the ranked candidates that are worth measuring.
std::vector<plan::Candidate> shortlist(const std::vector<plan::Candidate>& ranking,
                                       const hal::Capabilities& device);

}  // namespace sporkle::tuning
