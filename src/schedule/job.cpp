#include "schedule/job.hpp"

#include <algorithm>
#include <span>

#include "core/shape.hpp"
#include "sporkle/error.hpp"
#include "tune/preference.hpp"
#include "tune/shortlist.hpp"

namespace sporkle::schedule {

Estimator estimator_of(std::shared_ptr<const plan::Operation> operation, std::string algorithm,
                       Weights weights) {
  return [operation = std::move(operation), algorithm = std::move(algorithm), weights](
             const hal::Adapter& adapter, const std::string& device_key, hal::DiskCache& cache) {
    const hal::Capabilities& device = adapter.capabilities;
    Outlook outlook;
    for (const auto& operand : operation->operands()) {
      if (!operand) continue;
      const auto bytes = static_cast<double>(byte_count(operand->shape, operand->dtype));
      if (operand->role == plan::Operand::Role::weights) {
        (weights == Weights::kept ? outlook.weight_bytes : outlook.demand.bytes) += bytes;
      } else if (!device.is_host) {
        outlook.demand.bytes += bytes;
      }
    }

    const auto [candidates, tuned, is_led_by_winner] = tuning::prefer(
        tuning::ranked(tuning::proposals_for(adapter.info, device, *operation), algorithm,
                       operation->name(), adapter.info.id),
        device_key, *operation, algorithm,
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
                                    operation->recipe(best, device).run.front().source));
    return outlook;
  };
}

Standing::Standing(const Job& job, const hal::Adapter& adapter, const std::string& device_key,
                   hal::DiskCache& cache) {
  try {
    static_cast<Outlook&>(*this) = job.estimate(adapter, device_key, cache);
  } catch (const Error& error) {
    refusal = error.what();
  }
}

void Standing::add(double seconds) {
  recent.at(static_cast<std::size_t>(calls++) % recent.size()) = seconds;
  trial_calls_left = std::max(trial_calls_left - 1, 0);
  must_be_tried = must_be_tried && trial_calls_left > 0;
  must_compile = false;
}

double Standing::seen_seconds() const {
  return std::ranges::min(
      std::span(recent).first(std::min(static_cast<std::size_t>(calls), recent.size())));
}

}  // namespace sporkle::schedule
