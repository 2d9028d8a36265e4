// An operator is a problem and a list of algorithms. Choosing, explaining, measuring and testing
// all walk that list, so an algorithm gets all four by being added to it.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "plan/operation.hpp"

namespace sporkle::plan {

struct Estimate {
  Configuration configuration;
  double seconds = 0;
};

template <class Problem>
struct Algorithm {
  std::string_view name;  ///< Unique among the algorithms for one kind of code.
  hal::Code code;

  /// Why it cannot solve the problem on the device, or empty if it can.
  std::string (*refusal)(const Problem&, const hal::Capabilities&);

  /// At least one. Each must give a right result.
  std::vector<Estimate> (*configurations)(const Problem&, const hal::Capabilities&);

  Recipe (*recipe)(const Problem&, const Configuration&, const hal::Capabilities&);
};

template <class Problem>
std::string always_applies(const Problem& /*problem*/, const hal::Capabilities& /*device*/) {
  return {};
}

template <class Problem>
std::vector<Proposal> propose(const std::vector<Algorithm<Problem>>& algorithms,
                              const Problem& problem, const hal::Capabilities& device) {
  std::vector<Proposal> proposals;
  for (const Algorithm<Problem>& algorithm : algorithms) {
    if (algorithm.code != device.code) continue;
    Proposal& proposal = proposals.emplace_back();
    proposal.algorithm = algorithm.name;
    proposal.refusal = algorithm.refusal(problem, device);
    if (!proposal.refusal.empty()) continue;
    for (Estimate& estimate : algorithm.configurations(problem, device)) {
      proposal.candidates.push_back(
          {algorithm.name, std::move(estimate.configuration), estimate.seconds});
    }
    ensure(!proposal.candidates.empty(), "an algorithm that applies has a configuration");
    std::ranges::stable_sort(proposal.candidates, {}, &Candidate::predicted_seconds);
  }
  return proposals;
}

template <class Problem>
Recipe write_recipe(const std::vector<Algorithm<Problem>>& algorithms, const Problem& problem,
                    const Candidate& candidate, const hal::Capabilities& device) {
  const auto found = std::ranges::find_if(algorithms, [&](const Algorithm<Problem>& algorithm) {
    return algorithm.name == candidate.algorithm && algorithm.code == device.code;
  });
  ensure(found != algorithms.end(), "a candidate names one of the operator's algorithms");
  return found->recipe(problem, candidate.configuration, device);
}

}  // namespace sporkle::plan
