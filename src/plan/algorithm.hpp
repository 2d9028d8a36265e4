// An operator is a problem and a list of algorithms. Choosing, explaining, measuring and testing
// all walk that list, so an algorithm gets all four by being added to it.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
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

  Recipe (*recipe)(const Problem&, const Configuration&, const hal::Capabilities&, Sizes);

  /// Configurations have one packing and the same size-free shaders if they name the same
  /// parameters, and agree on these.
  std::array<std::string_view, 2> deciding{};

  /// Operation::fit, for an algorithm that needs more than `deciding`.
  std::optional<Estimate> (*fit)(const Problem&, const Configuration& like,
                                 const hal::Capabilities&) = nullptr;

  /// Operation::relatives, in any order, for an algorithm whose shaders can share a packing.
  std::vector<Estimate> (*relatives)(const Problem&, const Configuration& owner,
                                     const hal::Capabilities&) = nullptr;
};

template <class Problem>
std::string always_applies(const Problem& /*problem*/, const hal::Capabilities& /*device*/) {
  return {};
}

/// See Operation::fit.
template <class Problem>
std::optional<Estimate> fit(const Algorithm<Problem>& algorithm, const Problem& problem,
                            const Configuration& like, const hal::Capabilities& device) {
  if (algorithm.fit != nullptr) return algorithm.fit(problem, like, device);
  if (!algorithm.refusal(problem, device).empty()) return std::nullopt;
  std::optional<Estimate> best;
  for (Estimate& estimate : algorithm.configurations(problem, device)) {
    const Configuration& own = estimate.configuration;
    const auto agrees = [&](std::string_view name) {
      return own.value_or(name, 0) == like.value_or(name, 0);
    };
    if ((!best || estimate.seconds < best->seconds) && own.has_names_of(like) &&
        std::ranges::all_of(algorithm.deciding, agrees)) {
      best = std::move(estimate);
    }
  }
  return best;
}

/// See Operation::relatives. They are in any order.
template <class Problem>
std::vector<Estimate> relatives(const Algorithm<Problem>& algorithm, const Problem& problem,
                                const Configuration& owner, const hal::Capabilities& device) {
  if (algorithm.relatives != nullptr) return algorithm.relatives(problem, owner, device);
  const std::optional<Estimate> own = fit(algorithm, problem, owner, device);
  return own ? std::vector{*own} : std::vector<Estimate>();
}

/// An operation that is a problem and a list of algorithms.
template <class Problem>
class AlgorithmicOperation : public Operation {
 public:
  AlgorithmicOperation(Problem problem, const std::vector<Algorithm<Problem>>& algorithms)
      : problem_(std::move(problem)), algorithms_(algorithms) {}

  [[nodiscard]] const Problem& problem() const { return problem_; }

  [[nodiscard]] bool has_form_of(const Operation& other) const override {
    return typeid(other) == typeid(*this) &&
           static_cast<const AlgorithmicOperation&>(other).problem_.form() == problem_.form();
  }

  [[nodiscard]] std::vector<Proposal> proposals(const hal::Capabilities& device) const override {
    std::vector<Proposal> proposals;
    for (const Algorithm<Problem>& algorithm : algorithms_) {
      if (algorithm.code != device.code) continue;
      Proposal& proposal = proposals.emplace_back();
      proposal.algorithm = algorithm.name;
      proposal.refusal = algorithm.refusal(problem_, device);
      if (!proposal.refusal.empty()) continue;
      proposal.candidates = rank(algorithm.name, algorithm.configurations(problem_, device));
      ensure(!proposal.candidates.empty(), "an algorithm that applies has a configuration");
    }
    return proposals;
  }

  [[nodiscard]] std::optional<Candidate> fit(const Candidate& like,
                                             const hal::Capabilities& device) const override {
    std::optional<Estimate> best =
        plan::fit(algorithm_of(like, device), problem_, like.configuration, device);
    if (!best) return std::nullopt;
    return Candidate{like.algorithm, std::move(best->configuration), best->seconds};
  }

  [[nodiscard]] std::vector<Candidate> relatives(const Candidate& owner,
                                                 const hal::Capabilities& device) const override {
    return rank(owner.algorithm, plan::relatives(algorithm_of(owner, device), problem_,
                                                 owner.configuration, device));
  }

  [[nodiscard]] Recipe recipe(const Candidate& candidate, const hal::Capabilities& device,
                              Sizes sizes = Sizes::constants) const override {
    return algorithm_of(candidate, device).recipe(problem_, candidate.configuration, device, sizes);
  }

 private:
  static std::vector<Candidate> rank(std::string_view algorithm, std::vector<Estimate> estimates) {
    std::vector<Candidate> candidates;
    candidates.reserve(estimates.size());
    for (Estimate& estimate : estimates)
      candidates.push_back({algorithm, std::move(estimate.configuration), estimate.seconds});
    std::ranges::stable_sort(candidates, {}, &Candidate::predicted_seconds);
    return candidates;
  }

  [[nodiscard]] const Algorithm<Problem>& algorithm_of(const Candidate& candidate,
                                                       const hal::Capabilities& device) const {
    const auto found = std::ranges::find_if(algorithms_, [&](const Algorithm<Problem>& algorithm) {
      return algorithm.code == device.code && algorithm.name == candidate.algorithm;
    });
    ensure(found != algorithms_.end(), "a candidate names one of the operator's algorithms");
    return *found;
  }

  Problem problem_;
  const std::vector<Algorithm<Problem>>& algorithms_;
};

}  // namespace sporkle::plan
