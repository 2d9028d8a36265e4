#include "schedule/balancer.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace sporkle::schedule {
namespace {

constexpr double kMostStagesAtOnce = 8;
// Waking the lane's thread, the consumer and the producer in turn.
constexpr double kHandoverSeconds = 150e-6;

}  // namespace

void Recent::add(double sample) {
  samples_.at(count_++ % samples_.size()) = sample;
  auto sorted = samples_;
  const std::span known = std::span(sorted).first(std::min(count_, sorted.size()));
  const auto middle = known.begin() + ((std::ssize(known) - 1) / 2);
  std::ranges::nth_element(known, middle);
  median_ = *middle;
}

void Balancer::add_lane(bool is_host, double guessed_seconds, double flops) {
  lanes_.push_back({is_host, Recent(guessed_seconds / flops)});
  flops_ = flops;
}

double Balancer::period(const Lane& lane) const {
  return std::max(lane.seconds_per_flop.median() * flops_, 1e-9);
}

double Balancer::host_seconds() const {
  return std::max(fill_seconds_.median(), read_seconds_.median());
}

// The CPU's work delays the filling and reading of every slot, so a GPU that keeps up is preferred.
double Balancer::seconds_for_one(const Lane& lane) const {
  return period(lane) + (lane.is_host ? host_seconds() : 0);
}

// A slower device needs a longer queue on the fastest, whose memory a small share is not worth.
bool Balancer::is_worth_using(const Lane& lane) const {
  constexpr double kLeastShare = 1.0 / 8;
  // With more slots, less of them stays in the cache.
  constexpr double kCopiesSlowDown = 2;
  const Lane& fastest = *std::ranges::min_element(lanes_, {}, [&](const Lane& each) {
    return std::pair(each.has_failed, seconds_for_one(each));
  });
  if (&lane == &fastest || lane.has_failed) return !lane.has_failed;
  // The CPU can compute only in the time that filling and reading leave to its cores.
  const double copying =
      lane.is_host ? kCopiesSlowDown * (fill_seconds_.median() + read_seconds_.median()) : 0;
  return (period(fastest) - copying) / (period(lane) + copying) >= kLeastShare;
}

// An estimate may be wrong or stale, so every device gets a batch whenever that costs little.
bool Balancer::is_due_a_trial(const Lane& lane) const {
  constexpr double kAffordable = 0.01;
  return !lane.has_failed && lane.batches_in_flight == 0 &&
         seconds_for_one(lane) < kAffordable * lane.neglected_seconds;
}

bool Balancer::have_all_failed() const {
  return !lanes_.empty() && std::ranges::all_of(lanes_, &Lane::has_failed);
}

std::optional<std::size_t> Balancer::choose() const {
  const auto awaits_first_time = [&](const Lane& lane) {
    return lanes_.size() > 1 && !lane.seconds_per_flop.is_measured() && lane.batches_in_flight > 0;
  };
  const auto finish = [&](const Lane& lane) {  // From when the batch has been filled.
    const double backlog =
        (lane.flops_in_flight * lane.seconds_per_flop.median()) - fill_seconds_.median();
    return std::max(backlog, 0.0) + seconds_for_one(lane);
  };

  std::optional<std::size_t> best;
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    const Lane& lane = lanes_[index];
    if (is_due_a_trial(lane)) return index;
    if (is_worth_using(lane) && (!best || finish(lane) < finish(lanes_[*best]))) best = index;
  }
  return best && awaits_first_time(lanes_[*best]) ? std::nullopt : best;
}

int Balancer::slots_needed(std::size_t lane) const {
  const Lane& own = lanes_.at(lane);
  if (!own.seconds_per_flop.is_measured()) return 2;

  // Little's law: a slot's round trip, over the time of the slowest stage.
  constexpr double kForJitter = 0.5;
  const double round_trip = (period(own) * own.latency_in_periods.median()) +
                            fill_seconds_.median() + read_seconds_.median() + kHandoverSeconds;
  const double stages = (round_trip / std::max(period(own), host_seconds())) + kForJitter;

  // A slower device is chosen only when this one has that much longer a queue.
  double queue = 0;
  for (const Lane& other : lanes_) {
    if (&other != &own && is_worth_using(other))
      queue = std::max(queue, seconds_for_one(other) / period(own));
  }
  return static_cast<int>(std::ceil(std::clamp(stages, 2.0, kMostStagesAtOnce) + queue));
}

void Balancer::saw_submission(std::size_t lane, double flops, double fill_seconds) {
  flops_ = flops;
  fill_seconds_.add(fill_seconds);
  Lane& chosen = lanes_.at(lane);
  for (Lane& each : lanes_) each.neglected_seconds += period(chosen);
  chosen.neglected_seconds = 0;
  ++chosen.batches_in_flight;
  chosen.flops_in_flight += flops;
}

void Balancer::saw_finish(std::size_t lane, double flops, std::optional<Cost> cost) {
  Lane& own = lanes_.at(lane);
  own.flops_in_flight = --own.batches_in_flight == 0 ? 0 : own.flops_in_flight - flops;
  if (!cost) return;
  // A first batch finds caches and threads cold, so one near enough to the guess does not overrule
  // it.
  constexpr double kColdStart = 4;
  const double guess = own.seconds_per_flop.median();
  if (!own.seconds_per_flop.is_measured() && cost->period / flops < kColdStart * guess)
    own.seconds_per_flop.add(guess);
  own.seconds_per_flop.add(cost->period / flops);
  own.latency_in_periods.add(cost->latency / std::max(cost->period, 1e-9));
}

}  // namespace sporkle::schedule
