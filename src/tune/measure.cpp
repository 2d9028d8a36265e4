#include "tune/measure.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "core/stopwatch.hpp"

namespace sporkle::tuning {
namespace {

constexpr double kBatchSeconds = 2e-3;
constexpr double kMaxRunsPerBatch = 256;
constexpr std::size_t kMinSamples = 5;

}  // namespace

double median_wall_seconds(const std::function<void()>& action, std::size_t calls) {
  std::vector<double> samples(calls);
  for (double& sample : samples) {
    const Stopwatch stopwatch;
    action();
    sample = stopwatch.seconds();
  }
  return quantile(samples, 0.5);
}

bool has_own_clock(DeviceKind kind) {
  return kind != DeviceKind::cpu && kind != DeviceKind::software;
}

double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const std::size_t above = std::min(below + 1, samples.size() - 1);
  return std::lerp(samples[below], samples[above], position - static_cast<double>(below));
}

Sampler::Sampler(hal::Runtime& runtime, const plan::Plan& plan, plan::OperandSpan operands)
    : warm_up_seconds_(has_own_clock(runtime.info().kind) ? 0.4 : 0.02) {
  const auto record_batch = [&] {
    hal::CommandList commands = runtime.command_list();
    for (int run = 0; run < runs_per_batch_; ++run) plan.record(commands, operands);
    return runtime.record(commands, hal::Timing::on);
  };

  plan.observe(operands);
  const auto single = record_batch();
  single->submit();  // Some drivers finish compiling at the first launch.
  static_cast<void>(single->elapsed_seconds());
  single->submit();
  runs_per_batch_ = static_cast<int>(
      std::clamp(kBatchSeconds / std::max(single->elapsed_seconds(), 1e-9), 1.0, kMaxRunsPerBatch));

  batches_ = {record_batch(), record_batch()};
  batches_[0]->submit();
}

double Sampler::next() {
  const hal::Replay& running = *batches_[turn_];
  turn_ = 1 - turn_;
  batches_[turn_]->submit();
  return running.elapsed_seconds() / runs_per_batch_;
}

void Sampler::warm_up() {
  constexpr double kGain = 0.97;
  const Stopwatch total;
  Stopwatch since_gain;
  double best = next();
  while ((total.seconds() < warm_up_seconds_ || since_gain.seconds() < warm_up_seconds_ / 4) &&
         total.seconds() < warm_up_seconds_ * 5) {
    if (const double seconds = next(); seconds < best * kGain) {
      best = seconds;
      since_gain = {};
    }
  }
}

void require_sampling_time(double seconds) {
  if (!std::isfinite(seconds) || seconds < 0)
    fail("bench: the time to sample for must be zero or more seconds; got {}", seconds);
}

void sample(hal::Runtime& runtime, const plan::Plan& plan, plan::OperandSpan operands,
            double seconds, Measurement& result) {
  Sampler sampler(runtime, plan, operands);
  sampler.warm_up();
  std::vector<double> samples;
  for (const Stopwatch clock; samples.size() < kMinSamples || clock.seconds() < seconds;) {
    samples.push_back(sampler.next());
  }
  result.samples = static_cast<int>(samples.size());
  result.seconds = quantile(samples, 0.5);
  if (result.seconds > 0) {
    result.spread = (quantile(samples, 0.75) - quantile(samples, 0.25)) / result.seconds;
  }
}

Measurement measure(Trial& trial, const plan::Candidate& candidate, double seconds) {
  Measurement result;
  result.choice = candidate.describe();
  result.flop_count = trial.operation().flops();
  for (const auto& operand : trial.operation().operands()) {
    if (operand)
      result.byte_count += static_cast<double>(byte_count(operand->shape, operand->dtype));
  }

  const auto plan = trial.plan(candidate);
  trial.poison_output();
  sample(trial.runtime(), *plan, trial.operands(), seconds, result);
  result.download_seconds = median_wall_seconds([&] { trial.download_output(); });
  result.upload_seconds = median_wall_seconds([&] { trial.upload_inputs(); });
  result.check = trial.check();
  return result;
}

}  // namespace sporkle::tuning
