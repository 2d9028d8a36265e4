#include "tune/tuner.hpp"

#include <algorithm>
#include <atomic>
#include <deque>

#include "core/error.hpp"
#include "tune/race.hpp"
#include "tune/shortlist.hpp"
#include "tune/spills.hpp"

namespace sporkle::tuning {
namespace {

// A heat is short enough for the budget and Ctrl-C to act, and keeps the threads compiling.
std::size_t heat_size(const plan::Candidate& favourite, const ThreadPool& threads) {
  constexpr double kRoundSeconds = 0.1;
  return static_cast<std::size_t>(std::clamp<double>(kRoundSeconds / favourite.predicted_seconds, 1,
                                                     std::clamp(threads.size(), 8, 16)));
}

Explanation::Alternative describe(const plan::Proposal& proposal) {
  if (!proposal.refusal.empty())
    return {{std::string(proposal.algorithm), {}}, 0, proposal.refusal};
  const plan::Candidate& best = proposal.candidates.front();
  return {best.describe(), best.predicted_seconds, {}};
}

template <class Action>
void ignoring_device_errors(const Action& action) {
  try {
    action();
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
  }
}

// Its neighbours share most of its code, so they go to the back.
void pass_over_first(Candidates& candidates) {
  const plan::Candidate faulty = std::move(candidates.front());
  candidates.erase(candidates.begin());
  std::ranges::stable_partition(candidates,
                                [&](const auto& each) { return !are_neighbours(each, faulty); });
}

// Leaves each proposal led by a candidate that is not known to be wrong, or else refused.
void drop_faulty(Vetting& vetting, const plan::Operation& operation,
                 std::vector<plan::Proposal>& proposals) {
  for (auto& [algorithm, candidates, refusal] : proposals) {
    const auto sound = std::ranges::find_if_not(candidates, [&](const plan::Candidate& each) {
      return vetting.has_set_aside({operation, each});
    });
    if (sound == candidates.end() && !candidates.empty())
      refusal = vetting.fault({operation, candidates.front()});
    candidates.erase(candidates.begin(), sound);
  }
}

}  // namespace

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

std::shared_ptr<const Catalogue> Tuner::catalogue() {
  const std::scoped_lock lock(mutex_);
  if (const std::uint64_t stored = results_stored(); !catalogue_ || stored != catalogued_at_) {
    Catalogue catalogue = load_catalogue(*bench_.cache, bench_.device_key());
    for (const auto& [subject, result] : unsaved_) catalogue.add(subject.job, result);
    catalogue_ = std::make_shared<Catalogue>(std::move(catalogue));
    catalogued_at_ = stored;
  }
  return catalogue_;
}

std::optional<std::string> Tuner::neighbour_of(const plan::Operation& operation,
                                               std::string_view algorithm) {
  const auto known = catalogue();
  if (known->buckets.empty()) return std::nullopt;
  auto found = known->buckets.find(bucket_name(operation, algorithm));
  if (found == known->buckets.end() && !algorithm.empty())
    found = known->buckets.find(bucket_name(operation, ""));
  return found != known->buckets.end() ? std::optional(found->second) : std::nullopt;
}

Tuner::Tuned Tuner::how_tuned(const plan::Operation& operation, std::string_view algorithm) {
  const auto known = catalogue();
  if (known->jobs.empty()) return Tuned::no;
  const auto has_result = [&](std::string_view only) {
    return known->jobs.contains(subject_of({}, operation, only).job);
  };
  if (has_result(algorithm) || (!algorithm.empty() && has_result(""))) return Tuned::exactly;
  return neighbour_of(operation, algorithm) ? Tuned::in_its_bucket : Tuned::no;
}

Preference Tuner::preference(const plan::Operation& operation,
                             const std::vector<plan::Proposal>& proposals,
                             std::string_view algorithm) {
  Preference own = prefer(ranked(proposals, algorithm, operation.name(), bench_.runtime.info().id),
                          bench_.device_key(), operation, algorithm,
                          [this](const Subject& subject) { return recall(subject); });
  const auto job = own.tuned ? std::nullopt : neighbour_of(operation, algorithm);
  const auto neighbour = job ? recall({bench_.device_key(), *job}) : std::nullopt;
  if (!neighbour) return own;
  return prefer_like(std::move(own.candidates), *neighbour);
}

void Tuner::prepare(std::span<const plan::Operation* const> operations, ThreadPool& threads) {
  struct Shader {
    hal::Source source;
    std::once_flag compiled{};
  };
  hal::Runtime& runtime = bench_.runtime;
  if (runtime.capabilities().is_host) return;
  const auto compile = [&](Shader* shader) {
    std::call_once(shader->compiled,
                   [&] { ignoring_device_errors([&] { runtime.compile(shader->source); }); });
  };
  std::deque<Shader> shaders;
  std::vector<std::function<void()>> checks;
  for (const plan::Operation* const operation : operations) {
    Preference preferred = preference(*operation, operation->proposals(runtime.capabilities()), "");
    if (preferred.candidates.empty()) continue;
    const plan::Recipe recipe =
        operation->recipe(preferred.candidates.front(), runtime.capabilities());
    std::vector<Shader*> own;
    for (const auto* const steps : {&recipe.run, &recipe.pack}) {
      for (const plan::Step& step : *steps) {
        const auto known = std::ranges::find(shaders, step.source, &Shader::source);
        own.push_back(known != shaders.end() ? &*known : &shaders.emplace_back(step.source));
      }
    }
    checks.emplace_back([this, operation, own, &compile,
                         preferred = std::move(preferred)]() mutable {
      std::ranges::for_each(own, compile);
      if (!preferred.is_led_by_winner)
        pass_over_spills(bench_.runtime, *operation, plan::Sizes::constants, preferred.candidates);
      ignoring_device_errors([&] { vetting_.fault({*operation, preferred.candidates.front()}); });
    });
  }
  // The checks come last, and the first of them run while the last shaders compile.
  std::atomic<std::size_t> next = 0;
  threads.run(std::ssize(shaders) + std::ssize(checks), [&](std::int64_t /*task*/, int /*thread*/) {
    if (const std::size_t job = next++; job < shaders.size()) {
      compile(&shaders[job]);
    } else {
      checks[job - shaders.size()]();
    }
  });
}

Decision Tuner::choose(const plan::Operation& operation, std::string_view algorithm,
                       plan::Sizes sizes) {
  return decide(operation, algorithm, sizes);
}

Decision Tuner::foresee(const plan::Operation& operation, std::string_view algorithm) {
  return decide(operation, algorithm, std::nullopt);
}

std::string Tuner::fault_of(const plan::Operation& operation, const plan::Candidate& candidate,
                            std::optional<plan::Sizes> checked) {
  const Kernel specialised{operation, candidate};
  if (!checked && !vetting_.has_set_aside(specialised)) return {};
  if (checked == plan::Sizes::parameters &&
      vetting_.fault({operation, candidate, *checked}).empty())
    return {};
  return vetting_.fault(specialised);
}

Decision Tuner::decide(const plan::Operation& operation, std::string_view algorithm,
                       std::optional<plan::Sizes> checked) {
  const std::string& device = bench_.runtime.info().id;
  std::vector<plan::Proposal> proposals =
      proposals_for(bench_.runtime.info(), bench_.runtime.capabilities(), operation);
  auto [candidates, tuned, is_led_by_winner] = preference(operation, proposals, algorithm);
  if (checked && !is_led_by_winner)
    pass_over_spills(bench_.runtime, operation, *checked, candidates);

  while (!candidates.empty() && !fault_of(operation, candidates.front(), checked).empty()) {
    pass_over_first(candidates);
    is_led_by_winner = false;
  }
  drop_faulty(vetting_, operation, proposals);

  if (!candidates.empty()) {
    const plan::Candidate& best = candidates.front();
    Decision decision{best, {device, best.describe(), "it has the least predicted time", {}}};
    Explanation& explanation = decision.explanation;
    if (tuned && is_led_by_winner) {
      explanation.tuned = true;
      explanation.reason =
          how_tuned(operation, algorithm) == Tuned::in_its_bucket
              ? "it is most like what tuning measured as the fastest at a similar size"
              : fmt::format("tuning measured it as the fastest of {}, at {:.1f} us",
                            tuned->tried.size(), tuned->seconds * 1e6);
    } else if (!algorithm.empty()) {
      explanation.reason = "it was asked for by name";
    }
    std::ranges::transform(proposals, std::back_inserter(explanation.alternatives), describe);
    return decision;
  }

  std::string refusals = tuned && !tuned->wrong.empty() ? "; tuning found wrong results" : "";
  for (const plan::Proposal& proposal : proposals) {
    if (!proposal.refusal.empty())
      refusals += fmt::format("; {}: {}", proposal.algorithm, proposal.refusal);
  }
  fail<DeviceError>("{}: no algorithm can run it on {}{}", operation.name(), device, refusals);
}

void Tuner::run_heat(Trial& trial, const Candidates& heat, Result& result) const {
  const std::vector<Finisher> finishers = race(trial, heat, *bench_.threads);
  for (const Finisher& finisher : finishers)
    result.tried.insert(label(finisher.candidate.describe()));

  for (const Finisher& finisher : finishers) {
    const Choice choice = finisher.candidate.describe();
    if (label(choice) == label(result.winner) || trial.check(finisher.candidate).passed()) {
      result.winner = choice;
      result.seconds = finisher.seconds;
      return;
    }
    result.wrong.insert(label(choice));
    bench_.warn(fmt::format("{}: {} gave a wrong result on {}, and cannot win",
                            trial.operation().name(), label(choice), bench_.runtime.info().id));
  }
}

TuneResult Tuner::tune(const plan::Operation& operation, std::string_view algorithm,
                       const std::function<bool(double)>& go_on) {
  hal::Runtime& runtime = bench_.runtime;
  const Subject subject = subject_of(bench_.device_key(), operation, algorithm);
  const Candidates ranking =
      ranked(proposals_for(runtime.info(), runtime.capabilities(), operation), algorithm,
             operation.name(), runtime.info().id);
  Result result{{}, 0, {}, {}, SPORKLE_VERSION};
  if (const auto known = recall(subject);
      known && known->release == result.release &&
      (known->winner.algorithm.empty() || find(ranking, known->winner) != nullptr)) {
    result = *known;
  }
  result.bucket = bucket_name(operation, algorithm);

  std::optional<Trial> trial;
  std::set<std::string> attempted;  // What fails to build now is left for another call.
  while (true) {
    const plan::Candidate leader = choose(operation, algorithm).candidate;
    Candidates sound = without(ranking, result.wrong);
    std::erase_if(sound,
                  [&](const auto& each) { return vetting_.has_set_aside({operation, each}); });
    const Candidates listed = shortlist(sound, runtime.capabilities());
    const Candidates untried = without(without(listed, result.tried), attempted);
    if (untried.empty() ||
        !go_on(1 - (static_cast<double>(untried.size()) / static_cast<double>(listed.size())))) {
      const std::scoped_lock lock(mutex_);
      return {leader.describe(), result.seconds, static_cast<int>(attempted.size()),
              untried.empty(), !unsaved_.contains(subject)};
    }

    Candidates heat{leader};
    for (const plan::Candidate& candidate : std::span(untried).first(
             std::min(heat_size(ranking.front(), *bench_.threads), untried.size()))) {
      attempted.insert(label(candidate.describe()));
      if (!candidate.is(leader)) heat.push_back(candidate);
    }
    if (!trial) trial.emplace(runtime, operation, *bench_.threads);
    run_heat(*trial, heat, result);
    remember(subject, result);
  }
}

}  // namespace sporkle::tuning
