#include "schedule/job.hpp"

#include <algorithm>

#include "core/shape.hpp"
#include "sporkle/error.hpp"
#include "tune/preference.hpp"
#include "tune/shortlist.hpp"

namespace sporkle::schedule {

Outlook outlook_of(const plan::Operation& operation, const std::string& algorithm, Weights weights,
                   const hal::Adapter& adapter, const std::string& device_key,
                   hal::DiskCache& cache) {
  const hal::Capabilities& device = adapter.capabilities;
  Outlook outlook;
  for (const auto& operand : operation.operands()) {
    if (!operand) continue;
    const auto bytes = static_cast<double>(byte_count(operand->shape, operand->dtype));
    if (operand->role == plan::Operand::Role::weights) {
      (weights == Weights::kept ? outlook.weight_bytes : outlook.demand.bytes) += bytes;
    } else if (!device.is_host) {
      outlook.demand.bytes += bytes;
    }
  }

  const auto [candidates, tuned, is_led_by_winner] = tuning::prefer(
      tuning::ranked(tuning::proposals_for(adapter.info, device, operation), algorithm,
                     operation.name(), adapter.info.id),
      device_key, operation, algorithm,
      [&](const tuning::Subject& subject) { return tuning::load_result(cache, subject); });
  if (candidates.empty()) throw InputError("no algorithm applies");
  const plan::Candidate& best = candidates.front();
  if (tuned && is_led_by_winner) {
    outlook.demand.tuned_seconds = tuned->seconds;
  } else {
    outlook.demand.kernel_seconds = best.predicted_seconds;
  }
  outlook.must_compile =
      adapter.has_compiled && !adapter.has_compiled(std::get<hal::GlslSource>(
                                  operation.recipe(best, device).run.front().source));
  return outlook;
}

Standing::Standing(const Job& job, const hal::Adapter& adapter, const std::string& device_key,
                   hal::DiskCache& cache)
    : work(job.work) {
  try {
    static_cast<Outlook&>(*this) = job.estimate(adapter, device_key, cache);
  } catch (const Error& error) {
    refusal = error.what();
  }
}

Demand Standing::demand_for(double other_work) const {
  const double scale = other_work / work;
  return {.kernel_seconds = demand.kernel_seconds * scale,
          .tuned_seconds = demand.tuned_seconds * scale,
          .bytes = demand.bytes * scale};
}

int Standing::trial_calls(double call_seconds) {
  constexpr double kWarmUpSeconds = 4e-3;
  if (call_seconds * kMostTrialCalls <= kWarmUpSeconds) return kMostTrialCalls;
  return std::max(static_cast<int>(kWarmUpSeconds / call_seconds), kFewestTrialCalls);
}

void Standing::add(double seconds) {
  std::ranges::rotate(recent, recent.end() - 1);
  recent.front() = seconds;
  ++calls;
  if (calls_on_trial && ++*calls_on_trial >= trial_calls(seen_seconds())) calls_on_trial.reset();
  must_be_tried = must_be_tried && calls_on_trial;
}

double Standing::seen_seconds() const {
  const auto least_of_last = [&](std::int64_t count) {
    return *std::min_element(recent.begin(), recent.begin() + std::min(count, calls));
  };
  return least_of_last(trial_calls(least_of_last(kFewestTrialCalls)) + 1);
}

}  // namespace sporkle::schedule
