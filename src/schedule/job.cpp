#include "schedule/job.hpp"

#include <algorithm>
#include <span>

#include "core/shape.hpp"
#include "sporkle/error.hpp"
#include "tune/preference.hpp"
#include "tune/shortlist.hpp"

namespace sporkle::schedule {

Standing::Standing(const Job& job, const hal::Adapter& adapter, const std::string& device_key,
                   hal::DiskCache& cache) {
  const plan::Operation& operation = *job.operation;
  const hal::Capabilities& device = adapter.capabilities;

  for (const auto& operand : operation.operands()) {
    if (!operand) continue;
    const auto bytes = static_cast<double>(byte_count(operand->shape, operand->dtype));
    if (operand->role == plan::Operand::Role::weights) {
      (job.weights == Weights::kept ? weight_bytes : demand.bytes) += bytes;
    } else if (!device.is_host) {
      demand.bytes += bytes;
    }
  }

  try {
    const auto [candidates, tuned, is_led_by_winner] = tuning::prefer(
        tuning::ranked(tuning::proposals_for(adapter.info, device, operation), job.algorithm,
                       operation.name(), adapter.info.id),
        device_key, operation, job.algorithm,
        [&](const tuning::Subject& subject) { return tuning::load_result(cache, subject); });
    if (candidates.empty()) throw InputError("no algorithm applies");
    const plan::Candidate& best = candidates.front();
    if (tuned && is_led_by_winner) {
      demand.tuned_seconds = tuned->seconds;
    } else {
      demand.kernel_seconds = best.predicted_seconds;
    }
    must_compile = adapter.has_compiled && !adapter.has_compiled(std::get<hal::GlslSource>(
                                               operation.recipe(best, device).run.front().source));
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
