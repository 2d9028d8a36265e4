#include "schedule/chooser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "schedule/job.hpp"
#include "tune/probe/rating.hpp"
#include "tune/probe/store.hpp"
#include "tune/workbench.hpp"

namespace sporkle::schedule {
namespace {

using Forecast = Explanation::DeviceForecast;

// No GPU gets through its first call, or a later one, much sooner. A job that the CPU does within
// these loads no driver.
constexpr double kLeastStartUpSeconds = 0.5;
constexpr double kLeastCallSeconds = 25e-6;

// A device that is on trial is taken to be this much faster than predicted, so that it gets tried.
constexpr double kBenefitOfDoubt = 2.5;
constexpr std::int64_t kFirstRetrial = 64;
// Past this, even a first call is mostly the job itself.
constexpr double kLongCallSeconds = 0.02;

// Most jobs come once or in a long loop. So a start-up is paid when a hundredth of it has been
// lost.
double expected_calls(const History& history) {
  return std::max(1.0, 100 * static_cast<double>(history.calls));
}

// How much longer the job takes than the calls for which the standing keeps its times.
double scale_of(const Job& job, const Standing& known, const Pace& pace) {
  return job.work == known.work
             ? 1
             : pace.predict(known.demand_for(job.work)) / pace.predict(known.demand);
}

template <class Cost>
std::optional<std::size_t> cheapest(const std::vector<Forecast>& forecasts, Cost cost) {
  std::optional<std::size_t> best;
  for (std::size_t index = 0; index < forecasts.size(); ++index) {
    if (forecasts[index].refusal.empty() && (!best || cost(index) < cost(*best))) best = index;
  }
  return best;
}

std::ptrdiff_t count_able(const std::vector<Forecast>& forecasts) {
  return std::ranges::count(forecasts, "", &Forecast::refusal);
}

}  // namespace

Chooser::Chooser(Registry& registry, hal::Options options)
    : registry_(registry), options_(std::move(options)) {}

void Chooser::add_contender(const hal::Adapter& adapter) {
  contenders_.push_back({adapter, tuning::device_key(adapter.info, options_.disabled)});
  rate(contenders_.back());
}

void Chooser::rate(Contender& contender) {
  hal::DiskCache& cache = *options_.cache;
  hal::Adapter& rated = contender.rated = contender.adapter;
  const hal::Machine& machine = rated.capabilities.machine;
  contender.is_unrated = false;
  if (const auto opened = open_.find(&contender.adapter); opened != open_.end()) {
    rated.capabilities = opened->second;
  } else if (machine.is_unmeasured) {
    const auto stored = probing::load_rating(cache, contender.device_key);
    const bool is_fresh = stored && !stored->is_due();
    contender.is_unrated = !is_fresh;
    probing::apply(is_fresh ? stored->rating : probing::best_case(rated.info, machine), rated.info,
                   rated.capabilities);
  }
  // Corrections hold for the model and the measurement that they corrected.
  contender.pace_key = fmt::format("pace {}\n{}\n{}", SPORKLE_VERSION, contender.device_key,
                                   machine.sustained_flops());
  contender.pace =
      Pace::load(cache, contender.pace_key)
          .value_or(Pace::initial(rated, probing::load_probe(cache, contender.device_key)));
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
    return contender.failure.empty() ? contender.rated.capabilities.machine.sustained_flops() : 0;
  };
  home_ = &std::ranges::max_element(contenders_, {}, flops)->adapter;
  return *home_;
}

const hal::Adapter& Chooser::home() {
  const std::scoped_lock lock(mutex_);
  return find_home();
}

Histories& Chooser::histories_of(const Job& job) {
  return *forms_.find_or_make(job.form, [] { return std::make_shared<Histories>(); });
}

History& Chooser::history_of(const Job& job) {
  if (contenders_.empty()) add_contender(registry_.host());
  History& history = histories_of(job).by_size[std::ilogb(job.work)];
  for (std::size_t index = 0; index < contenders_.size(); ++index) {
    const Contender& contender = contenders_[index];
    const auto estimate = [&] {
      Standing standing(job, contender.rated, contender.device_key, *options_.cache);
      standing.is_best_case = contender.is_unrated;
      return standing;
    };
    if (index == history.standings.size()) {
      history.standings.push_back(estimate());
    } else if (history.standings[index].is_best_case && !contender.is_unrated) {
      history.standings[index] = estimate();
    }
  }
  return history;
}

std::vector<Forecast> Chooser::forecast(const Job& job) {
  const History& history = history_of(job);
  const std::set<std::size_t>& compiled = histories_of(job).compiled;
  std::vector<Forecast> forecasts;
  for (const Contender& contender : contenders_) {
    const Standing& known = history.standings[forecasts.size()];
    const Pace& pace = contender.pace;
    const bool has_weights = job.holds && job.holds(contender.adapter);
    const bool must_compile = known.must_compile && !compiled.contains(forecasts.size());
    const std::string& failure = contender.failure.empty() ? known.failure : contender.failure;
    forecasts.push_back(
        {.device = contender.adapter.info.id,
         .call_seconds = known.is_measured() ? known.seen_seconds() * scale_of(job, known, pace)
                                             : pace.predict(known.demand_for(job.work)),
         .start_up_seconds = (open_.contains(&contender.adapter) ? 0 : pace.open_seconds) +
                             (must_compile ? pace.compile_seconds : 0) +
                             (has_weights ? 0 : known.weight_bytes * pace.seconds_per_byte),
         .measured = known.is_measured(),
         .refusal = known.refusal.empty() ? failure : known.refusal});
  }
  return forecasts;
}

Pick Chooser::choose(const Job& job) {
  const std::scoped_lock lock(mutex_);
  const History& history = history_of(job);
  const double calls = expected_calls(history);
  std::vector<Forecast> forecasts = forecast(job);
  if (!has_found_gpus_) {
    const double host = forecasts.front().call_seconds;
    const bool gpu_may_win = host > kLeastCallSeconds && host * calls > kLeastStartUpSeconds;
    const bool gpu_is_open = open_.size() > open_.count(&contenders_.front().adapter);
    if (count_able(forecasts) > 0 && !gpu_may_win && !gpu_is_open) {
      return {&contenders_.front().adapter, std::move(forecasts),
              "it takes less time than any GPU would, so no driver was loaded"};
    }
    find_gpus();
    forecasts = forecast(job);
  }

  const auto cost = [&](std::size_t index) {
    return forecasts[index].call_seconds + (forecasts[index].start_up_seconds / calls);
  };
  const auto hope = [&](std::size_t index) {
    const Standing& known = history.standings[index];
    if (history.calls == 0 || !known.calls_on_trial) return cost(index);
    if (known.must_be_tried) return 0.0;
    return cost(index) - (forecasts[index].call_seconds * (1 - (1 / kBenefitOfDoubt)));
  };
  const std::optional<std::size_t> chosen = cheapest(forecasts, hope);
  if (!chosen) return {&find_home()};

  std::string_view reason = history.calls == 0
                                ? "it takes the least time for one call, start-up included"
                                : "it takes the least time for a job that repeats";
  if (chosen != cheapest(forecasts, cost)) reason = "it is worth measuring";
  if (count_able(forecasts) == 1)
    reason = forecasts.size() == 1 ? "there is no real GPU that it may use"
                                   : "no other device can run the job";
  return {&contenders_[*chosen].adapter, std::move(forecasts), reason,
          contenders_[*chosen].is_unrated};
}

std::vector<const hal::Adapter*> Chooser::likely_devices(const Job& job) {
  const std::scoped_lock lock(mutex_);
  const hal::Adapter* const home = &find_home();
  const std::vector<Forecast> forecasts = forecast(job);
  const auto best =
      cheapest(forecasts, [&](std::size_t index) { return forecasts[index].call_seconds; });
  if (!best) return {home};

  std::vector<const hal::Adapter*> likely;
  for (std::size_t index = 0; index < forecasts.size(); ++index) {
    const hal::Adapter* const adapter = &contenders_[index].adapter;
    if (!forecasts[index].refusal.empty()) continue;
    if (adapter == home) {
      likely.insert(likely.begin(), adapter);
    } else if (forecasts[index].call_seconds < forecasts[*best].call_seconds * kBenefitOfDoubt) {
      likely.push_back(adapter);
    }
  }
  return likely;
}

// What was seen or learned goes stale as the machine's load changes. So the other devices get
// another try, ever more seldom; even a hopeless one, once that costs little beside the job so far.
void Chooser::reopen_trials(const Job& job, std::size_t incumbent) {
  constexpr double kAffordable = 0.05;
  const std::vector<Forecast> forecasts = forecast(job);
  History& history = history_of(job);
  const double seconds = history.standings[incumbent].seen_seconds();
  for (std::size_t index = 0; index < forecasts.size(); ++index) {
    if (index == incumbent) continue;
    Standing& rival = history.standings[index];
    const double call = forecasts[index].call_seconds;
    const double trial = forecasts[index].start_up_seconds + (Standing::trial_calls(call) * call);
    rival.calls_on_trial = 0;
    rival.must_be_tried = trial < kAffordable * seconds * static_cast<double>(history.calls);
    rival.failure.clear();
  }
}

bool Chooser::is_unrated(const hal::Adapter& adapter) {
  const std::scoped_lock lock(mutex_);
  const auto index = index_of(adapter);
  return index && contenders_[*index].is_unrated && contenders_[*index].failure.empty();
}

void Chooser::saw_opening(const hal::Adapter& adapter, const hal::Capabilities& rated,
                          double seconds) {
  const std::scoped_lock lock(mutex_);
  open_.emplace(&adapter, rated);
  if (const auto index = index_of(adapter); index && !adapter.capabilities.is_host) {
    Contender& contender = contenders_[*index];
    if (contender.is_unrated && home_ == &adapter) home_ = nullptr;
    rate(contender);
    contender.pace.open_seconds = std::midpoint(contender.pace.open_seconds, seconds);
    contender.pace.store(*options_.cache, contender.pace_key);
  }
}

void Chooser::saw_call(const Job& job, const hal::Adapter& adapter, double seconds) {
  const std::scoped_lock lock(mutex_);
  const std::size_t index = index_of(adapter).value_or(0);
  History& history = history_of(job);
  Standing& known = history.standings[index];
  Contender& contender = contenders_[index];
  Pace& pace = contender.pace;
  const bool compiled = histories_of(job).compiled.insert(index).second && known.must_compile;
  known.add(seconds / scale_of(job, known, pace));
  ++history.calls;
  if (history.calls >= kFirstRetrial &&
      std::has_single_bit(static_cast<std::uint64_t>(history.calls)))
    reopen_trials(job, index);

  if (job.is_partial) return;
  const double predicted = pace.predict(known.demand_for(job.work));
  if (compiled) {
    pace.compile_seconds = std::midpoint(pace.compile_seconds, std::max(seconds - predicted, 0.0));
  } else if (known.calls == Standing::kFewestTrialCalls ||
             known.calls == Standing::kMostTrialCalls ||  // By now the device is warm.
             (known.calls == 1 && predicted > kLongCallSeconds)) {
    pace.learn(known.demand, known.seen_seconds());
  } else {
    return;
  }
  pace.store(*options_.cache, contender.pace_key);
}

bool Chooser::saw_failure(const Job& job, const hal::Adapter& adapter, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  find_gpus();
  const std::size_t index = index_of(adapter).value_or(0);
  const std::vector<Forecast> forecasts = forecast(job);
  // The last device stays in, so that a later call tries it again and reports its own error.
  if (count_able(forecasts) <= (forecasts[index].refusal.empty() ? 1 : 0)) return false;
  if (open_.contains(&adapter)) {
    history_of(job).standings[index].failure = reason;
  } else {
    contenders_[index].failure = reason;
    if (home_ == &adapter) home_ = nullptr;
  }
  return true;
}

bool Chooser::saw_loss(const hal::Adapter& adapter, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  const std::size_t index = index_of(adapter).value_or(0);
  if (index == 0) return false;
  if (home_ == &adapter) home_ = nullptr;
  return std::exchange(contenders_[index].failure, reason).empty();
}

void Chooser::forget(const Job& job) {
  const std::scoped_lock lock(mutex_);
  Histories& histories = histories_of(job);
  for (auto& [size, history] : histories.by_size) history.standings.clear();
  histories.compiled.clear();
}

}  // namespace sporkle::schedule
