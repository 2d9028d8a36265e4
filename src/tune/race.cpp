#include "tune/race.hpp"

#include <algorithm>
#include <memory>

#include "core/stopwatch.hpp"
#include "sporkle/error.hpp"
#include "tune/measure.hpp"

namespace sporkle::tuning {
namespace {

constexpr int kOpeningRounds = 2;
constexpr int kFinalRounds = 7;
constexpr double kEnoughSeconds = 0.3;  // Long runs vary little, and need fewer rounds.
constexpr double kClearLoser = 1.25;
constexpr double kClearGain = 1.01;
constexpr double kClockMoved = 1.2;

struct Runner {
  plan::Candidate candidate;
  std::unique_ptr<plan::Plan> plan{};
  std::unique_ptr<Sampler> sampler{};
  std::vector<double> samples{};

  [[nodiscard]] double median() const { return quantile(samples, 0.5); }
  [[nodiscard]] double best() const { return std::ranges::min(samples); }
};

std::vector<Runner> prepare(const Trial& trial, std::span<const plan::Candidate> candidates,
                            ThreadPool& threads) {
  std::vector<Runner> runners;
  for (const plan::Candidate& candidate : candidates) runners.push_back({candidate});
  threads.run(std::ssize(runners), [&](std::int64_t index, int /*thread*/) {
    Runner& runner = runners[static_cast<std::size_t>(index)];
    try {
      runner.plan = trial.plan(runner.candidate);
    } catch (const DeviceError&) {
      if (index == 0) throw;  // The others are only extras, which memory may not stretch to.
    }
  });
  std::erase_if(runners, [](const Runner& runner) { return !runner.plan; });
  for (Runner& runner : runners)
    runner.sampler = std::make_unique<Sampler>(trial.runtime(), *runner.plan, trial.operands());
  return runners;
}

void run_rounds(const std::vector<Runner*>& field, int rounds) {
  const Stopwatch clock;
  for (int round = 0; round < rounds && clock.seconds() < kEnoughSeconds; ++round) {
    for (Runner* const runner : field) runner->samples.push_back(runner->sampler->next());
  }
}

void run_race(std::vector<Runner>& runners) {
  std::vector<Runner*> field;
  for (Runner& runner : runners) {
    runner.samples.clear();
    field.push_back(&runner);
  }
  runners.front().sampler->warm_up();
  // What each sampler queued before the warm-up ran on a slow clock.
  for (const Runner& runner : runners) runner.sampler->next();

  run_rounds(field, kOpeningRounds);
  const double lead = std::ranges::min(field, {}, &Runner::best)->best();
  std::erase_if(field, [&](const Runner* runner) { return runner->best() > lead * kClearLoser; });
  run_rounds(field, kFinalRounds);
}

// The leader is the reference: its times at the start and at the end should agree.
bool clock_held(const std::vector<Runner>& runners) {
  const std::vector<double>& samples =
      std::ranges::min_element(runners, {}, &Runner::best)->samples;
  const auto [low, high] = std::minmax(samples.front(), samples.back());
  return high <= low * kClockMoved;
}

}  // namespace

std::vector<Finisher> race(const Trial& trial, std::span<const plan::Candidate> candidates,
                           ThreadPool& threads) {
  std::vector<Runner> runners = prepare(trial, candidates, threads);
  run_race(runners);
  if (!clock_held(runners)) run_race(runners);

  std::vector<Finisher> finishers;
  finishers.reserve(runners.size());
  for (const Runner& runner : runners) finishers.push_back({runner.candidate, runner.median()});
  std::ranges::stable_sort(finishers, {}, [&](const Finisher& finisher) {
    const bool is_first = finisher.candidate.is(candidates.front());
    return is_first ? finisher.seconds / kClearGain : finisher.seconds;
  });
  return finishers;
}

}  // namespace sporkle::tuning
