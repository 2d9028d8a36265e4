#include "schedule/chooser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "schedule/job.hpp"
#include "tune/probe/store.hpp"
#include "tune/workbench.hpp"

namespace sporkle::schedule {
namespace {

// No GPU starts up, or answers a call, sooner. A job that the CPU does within these loads no
// driver.
constexpr double kLeastStartUpSeconds = 0.1;
constexpr double kLeastCallSeconds = 25e-6;

constexpr double kManyCalls = 1e9;
// A device that is on trial is taken to be this much faster than predicted, so that it gets tried.
constexpr double kBenefitOfDoubt = 2.5;
constexpr std::int64_t kFirstRetrial = 64;
// Past this, even a first call is mostly the job itself.
constexpr double kLongCallSeconds = 0.02;

// Most jobs come once or in a long loop, so each repeat makes many more likely.
double expected_calls(const Job& job) {
  return std::min(std::pow(4.0, static_cast<double>(job.calls)), kManyCalls);
}

double cost_of(const Explanation::Contender& forecast, double calls) {
  return forecast.seconds + (forecast.start_up_seconds / calls);
}

}  // namespace

Chooser::Chooser(Registry& registry, hal::Options options)
    : registry_(registry), options_(std::move(options)) {}

void Chooser::add_contender(const hal::Adapter& adapter) {
  const std::string device_key = tuning::device_key(adapter.info, options_.disabled);
  const std::optional<Probe> probe = probing::load_probe(*options_.cache, device_key);
  // Corrections hold for the model and the probe that they corrected.
  const std::string pace_key =
      fmt::format("pace {}\n{}\n{}", SPORKLE_VERSION, device_key, probe ? probe->peak_gflops : 0);
  contenders_.push_back(
      {adapter, device_key, pace_key,
       Pace::load(*options_.cache, pace_key).value_or(Pace::initial(adapter, probe))});
}

void Chooser::find_gpus() {
  if (contenders_.empty()) add_contender(registry_.host());
  if (std::exchange(has_found_gpus_, true)) return;
  for (const hal::Adapter* const adapter : registry_.gpus()) add_contender(*adapter);
}

std::optional<std::size_t> Chooser::index_of(const hal::Adapter& adapter) const {
  for (std::size_t index = 0; index < contenders_.size(); ++index) {
    if (&contenders_[index].adapter == &adapter) return index;
  }
  return std::nullopt;
}

const hal::Adapter& Chooser::find_home() {
  if (home_ != nullptr) return *home_;
  find_gpus();
  const auto flops = [](const Contender& contender) {
    return contender.adapter.capabilities.machine.peak_flops() / contender.pace.kernel_scale;
  };
  home_ = &std::ranges::max_element(contenders_, {}, flops)->adapter;
  return *home_;
}

const hal::Adapter& Chooser::home() {
  const std::scoped_lock lock(mutex_);
  return find_home();
}

std::shared_ptr<Job> Chooser::job(std::unique_ptr<const plan::Operation> operation,
                                  const std::string& algorithm, Weights weights) {
  const std::string key =
      fmt::format("{} {} {}", operation->key(), algorithm, weights == Weights::kept);
  const std::scoped_lock lock(mutex_);
  return jobs_.find_or_make(
      key, [&] { return std::make_shared<Job>(std::move(operation), algorithm, weights); });
}

void Chooser::survey(Job& job) {
  if (contenders_.empty()) add_contender(registry_.host());
  while (job.standings.size() < contenders_.size()) {
    const Contender& next = contenders_[job.standings.size()];
    job.standings.emplace_back(job, next.adapter, next.device_key, *options_.cache);
  }
}

std::optional<std::size_t> Chooser::weigh(Job& job, const Holds& holds, double calls) const {
  std::optional<std::size_t> best;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t index = 0; index < job.standings.size(); ++index) {
    const auto& [adapter, device_key, pace_key, pace] = contenders_[index];
    Standing& standing = job.standings[index];
    Explanation::Contender& forecast = standing.forecast;
    if (!forecast.refusal.empty()) continue;

    forecast.measured = standing.is_measured();
    forecast.seconds = forecast.measured ? standing.seen_seconds() : pace.predict(standing.demand);
    forecast.start_up_seconds =
        (open_.contains(&adapter) ? 0 : pace.open_seconds) +
        (standing.must_compile ? pace.compile_seconds : 0) +
        (holds && holds(adapter) ? 0 : standing.weight_bytes * pace.seconds_per_byte);

    const bool is_on_trial = job.calls > 0 && standing.trial_calls_left > 0;
    const double cost = cost_of(forecast, calls) -
                        (is_on_trial ? forecast.seconds * (1 - (1 / kBenefitOfDoubt)) : 0);
    if (cost < least) {
      least = cost;
      best = index;
    }
  }
  return best;
}

const hal::Adapter& Chooser::choose(Job& job, const Holds& holds) {
  const std::scoped_lock lock(mutex_);
  job.expected_calls = expected_calls(job);
  survey(job);
  job.chosen = weigh(job, holds, job.expected_calls);

  const double host_seconds = job.standings.front().forecast.seconds;
  const bool gpu_may_win =
      host_seconds > kLeastCallSeconds && host_seconds * job.expected_calls > kLeastStartUpSeconds;
  const bool gpu_is_open = open_.size() > open_.count(&contenders_.front().adapter);
  if (!has_found_gpus_ && (!job.chosen || gpu_may_win || gpu_is_open)) {
    find_gpus();
    survey(job);
    job.chosen = weigh(job, holds, job.expected_calls);
  }
  return job.chosen ? contenders_[*job.chosen].adapter : find_home();
}

std::vector<const hal::Adapter*> Chooser::likely_devices(Job& job) {
  const std::scoped_lock lock(mutex_);
  const hal::Adapter* const home = &find_home();
  survey(job);
  const std::optional<std::size_t> best = weigh(job, nullptr, kManyCalls);
  if (!best) return {home};

  std::vector<const hal::Adapter*> likely;
  for (std::size_t index = 0; index < contenders_.size(); ++index) {
    const Explanation::Contender& forecast = job.standings[index].forecast;
    const hal::Adapter* const adapter = &contenders_[index].adapter;
    if (!forecast.refusal.empty()) continue;
    if (adapter == home) {
      likely.insert(likely.begin(), adapter);
    } else if (forecast.seconds < job.standings[*best].forecast.seconds * kBenefitOfDoubt) {
      likely.push_back(adapter);
    }
  }
  return likely;
}

void Chooser::explain(Job& job, Explanation& explanation) {
  const std::scoped_lock lock(mutex_);
  if (!job.chosen) return;
  const double cost = cost_of(job.standings[*job.chosen].forecast, job.expected_calls);
  bool has_rival = false;
  bool is_on_trial = false;
  for (const Standing& standing : job.standings) {
    const Explanation::Contender& forecast = explanation.devices.emplace_back(standing.forecast);
    if (!forecast.refusal.empty() || &standing == &job.standings[*job.chosen]) continue;
    has_rival = true;
    is_on_trial = is_on_trial || cost_of(forecast, job.expected_calls) < cost;
  }

  std::string& reason = explanation.device_reason;
  if (!has_found_gpus_) {
    reason = "it takes less time than any GPU would, so no driver was loaded";
  } else if (!has_rival) {
    reason = job.standings.size() == 1 ? "there is no real GPU" : "no other device can run the job";
  } else if (is_on_trial) {
    reason = "it is close enough to the best to be worth measuring";
  } else if (job.expected_calls == 1) {
    reason = "it takes the least time for one call, start-up included";
  } else {
    reason = "it takes the least time for a job that repeats";
  }
}

void Chooser::saw_opening(const hal::Adapter& adapter, double seconds) {
  const std::scoped_lock lock(mutex_);
  open_.insert(&adapter);
  if (const auto index = index_of(adapter); index && !adapter.capabilities.is_host) {
    Contender& contender = contenders_[*index];
    contender.pace.open_seconds = std::midpoint(contender.pace.open_seconds, seconds);
    contender.pace.store(*options_.cache, contender.pace_key);
  }
}

void Chooser::saw_call(Job& job, const hal::Adapter& adapter, double seconds) {
  const std::scoped_lock lock(mutex_);
  survey(job);
  const std::size_t index = index_of(adapter).value_or(0);
  Standing& standing = job.standings[index];
  const bool compiled = standing.must_compile;
  standing.add(seconds);

  // What was seen goes stale as the machine's load changes, so rivals get another try, ever more
  // seldom.
  if (++job.calls >= kFirstRetrial && std::has_single_bit(static_cast<std::uint64_t>(job.calls))) {
    for (Standing& rival : job.standings) {
      if (&rival != &standing) rival.trial_calls_left = Standing::kTrialCalls;
    }
  }

  Contender& contender = contenders_[index];
  Pace& pace = contender.pace;
  const double predicted = pace.predict(standing.demand);
  if (compiled) {
    pace.compile_seconds = std::midpoint(pace.compile_seconds, std::max(seconds - predicted, 0.0));
  } else if (standing.calls == Standing::kTrialCalls ||
             (standing.calls == 1 && predicted > kLongCallSeconds)) {
    pace.learn(standing.demand, standing.seen_seconds());
  } else {
    return;
  }
  pace.store(*options_.cache, contender.pace_key);
}

bool Chooser::saw_failure(Job& job, const hal::Adapter& adapter, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  find_gpus();
  survey(job);
  const auto can_run = [](const Standing& standing) { return standing.forecast.refusal.empty(); };
  Standing& failed = job.standings[index_of(adapter).value_or(0)];
  // The last device stays in, so that a later call tries it again and reports its own error.
  if (std::ranges::count_if(job.standings, can_run) <= (can_run(failed) ? 1 : 0)) return false;
  failed.forecast.refusal = reason;
  return true;
}

void Chooser::forget(Job& job) {
  const std::scoped_lock lock(mutex_);
  job.standings.clear();
  job.chosen.reset();
}

}  // namespace sporkle::schedule
