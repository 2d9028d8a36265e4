#include "tune/tuner.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "tune/race.hpp"
#include "tune/shortlist.hpp"

namespace sporkle::tuning {
namespace {

using Candidates = std::vector<plan::Candidate>;

// A stored winner is only ever looked up, so a result from elsewhere cannot make up a kernel.
const plan::Candidate* find(const Candidates& candidates, const Choice& choice) {
  const auto found = std::ranges::find_if(candidates, [&](const plan::Candidate& candidate) {
    return candidate.algorithm == choice.algorithm &&
           candidate.describe().configuration == choice.configuration;
  });
  return found != candidates.end() ? &*found : nullptr;
}

Explanation::Alternative describe(const plan::Proposal& proposal) {
  if (!proposal.refusal.empty())
    return {{std::string(proposal.algorithm), {}}, 0, proposal.refusal};
  const plan::Candidate& best = proposal.candidates.front();
  return {best.describe(), best.predicted_seconds, {}};
}

}  // namespace

Subject Tuner::subject_of(const plan::Operation& operation, std::string_view algorithm) const {
  const std::string job = operation.key();
  return {bench_.device_key(), algorithm.empty() ? job : fmt::format("{} only={}", job, algorithm)};
}

std::optional<Result> Tuner::recall(const Subject& subject) {
  const std::scoped_lock lock(mutex_);
  const auto found = unsaved_.find(subject);
  return found != unsaved_.end() ? found->second : load_result(*bench_.cache, subject);
}

void Tuner::remember(const Subject& subject, const Result& result) {
  const std::scoped_lock lock(mutex_);
  unsaved_.erase(subject);
  if (!store_result(*bench_.cache, subject, result)) unsaved_[subject] = result;
}

Decision Tuner::choose(const plan::Operation& operation, std::string_view algorithm) {
  const std::string& device = bench_.runtime.info().id;
  std::vector<plan::Proposal> proposals = proposals_for(bench_.runtime, operation);
  Candidates candidates = ranked(proposals, algorithm, operation.name(), device);
  const std::optional<Result> tuned = recall(subject_of(operation, algorithm));

  while (!candidates.empty()) {
    const plan::Candidate* const winner = tuned ? find(candidates, tuned->winner) : nullptr;
    const plan::Candidate best = winner != nullptr ? *winner : candidates.front();
    const std::string fault = vetting_.fault(operation, best.algorithm);
    if (!fault.empty()) {
      std::ranges::find(proposals, best.algorithm, &plan::Proposal::algorithm)->refusal = fault;
      std::erase_if(candidates, [&](const auto& each) { return each.algorithm == best.algorithm; });
      continue;
    }

    Decision decision{best, {device, best.describe(), "it has the least predicted time", {}}};
    Explanation& explanation = decision.explanation;
    if (tuned && winner != nullptr) {
      explanation.tuned = true;
      explanation.reason = fmt::format("tuning measured it as the fastest of {}, at {:.1f} us",
                                       tuned->tried.size(), tuned->seconds * 1e6);
    } else if (!algorithm.empty()) {
      explanation.reason = "it was asked for by name";
    }
    std::ranges::transform(proposals, std::back_inserter(explanation.alternatives), describe);
    return decision;
  }

  std::string refusals;
  for (const plan::Proposal& proposal : proposals) {
    if (!proposal.refusal.empty())
      refusals += fmt::format("; {}: {}", proposal.algorithm, proposal.refusal);
  }
  fail<DeviceError>("{}: no algorithm can run it on {}{}", operation.name(), device, refusals);
}

TuneResult Tuner::tune(const plan::Operation& operation, std::string_view algorithm,
                       const std::function<bool(double)>& go_on) {
  hal::Runtime& runtime = bench_.runtime;
  const Subject subject = subject_of(operation, algorithm);
  const Decision decision = choose(operation, algorithm);
  plan::Candidate leader = decision.candidate;
  Result result{leader.describe(), 0, {}, SPORKLE_VERSION};
  if (const auto known = recall(subject);
      known && decision.explanation.tuned && known->release == result.release) {
    result = *known;
  }

  Candidates untried = shortlist(
      ranked(proposals_for(runtime, operation), algorithm, operation.name(), runtime.info().id),
      runtime.capabilities());
  const auto listed = static_cast<double>(untried.size());
  std::erase_if(untried, [&](const plan::Candidate& candidate) {
    return result.tried.contains(label(candidate.describe()));
  });

  // A heat is short enough for the budget and Ctrl-C to act, and keeps every thread compiling.
  const std::ptrdiff_t heat_size = std::max(8, 2 * bench_.threads->size());
  std::optional<Trial> trial;
  int measured = 0;
  while (!untried.empty() && go_on(1 - (static_cast<double>(untried.size()) / listed))) {
    if (!trial) trial.emplace(runtime, operation, *bench_.threads);
    const auto end = untried.begin() + std::min(heat_size, std::ssize(untried));
    Candidates heat{leader};
    for (const plan::Candidate& candidate : std::span(untried.begin(), end)) {
      if (!candidate.is(leader) && vetting_.fault(operation, candidate.algorithm).empty()) {
        heat.push_back(candidate);
      }
      result.tried.insert(label(candidate.describe()));
      ++measured;
    }
    untried.erase(untried.begin(), end);

    const bool leader_was_checked = result.seconds > 0;
    const std::vector<Finisher> finishers = race(*trial, heat, *bench_.threads);
    const auto winner = std::ranges::find_if(finishers, [&](const Finisher& finisher) {
      const plan::Candidate& candidate = finisher.candidate;
      if ((leader_was_checked && candidate.is(leader)) || trial->check(candidate).passed())
        return true;
      bench_.warn(fmt::format("{}: {} gave a wrong result on {}, and cannot win", operation.name(),
                              label(candidate.describe()), runtime.info().id));
      return false;
    });
    if (winner == finishers.end()) continue;
    leader = winner->candidate;
    result.winner = leader.describe();
    result.seconds = winner->seconds;
    remember(subject, result);
  }
  if (untried.empty() && result.seconds <= 0) {
    fail<DeviceError>("{}: every candidate gave a wrong result on {}", operation.name(),
                      runtime.info().id);
  }
  return {result.winner, result.seconds, measured, untried.empty()};
}

}  // namespace sporkle::tuning
