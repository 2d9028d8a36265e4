// Timing that can be trusted. A GPU lowers its clock to a third after a few seconds of sparse work,
// such as waiting for a compiler, and takes some tenths of a second of steady work to raise it. So
// samples are taken back to back, with the next already queued, once their times have settled.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "plan/plan.hpp"
#include "sporkle/report.hpp"
#include "tune/trial.hpp"

namespace sporkle::tuning {

double quantile(std::vector<double> samples, double fraction);

/// The median of a few calls, by the host's clock.
double median_wall_seconds(const std::function<void()>& action, std::size_t calls = 5);

/// Whether the device is a real GPU, whose clock falls when it has little to do.
bool has_own_clock(DeviceKind kind);

/// Times a plan in batches of runs, each batch long enough to hide the cost of submitting it.
class Sampler {
 public:
  Sampler(hal::Runtime& runtime, const plan::Plan& plan, plan::OperandSpan operands);

  /// The seconds per run of one more batch. Leaves a batch running.
  double next();

  /// Samples until the times stop falling.
  void warm_up();

 private:
  std::array<std::unique_ptr<hal::Replay>, 2> batches_;
  int runs_per_batch_ = 1;
  std::size_t turn_ = 0;
  double warm_up_seconds_;
};

void require_sampling_time(double seconds);

/// Warms up, samples for about `seconds`, and fills in the result's time, spread and samples.
void sample(hal::Runtime& runtime, const plan::Plan& plan, plan::OperandSpan operands,
            double seconds, Measurement& result);

/// Samples for about `seconds`, and checks what the timed runs wrote.
Measurement measure(Trial& trial, const plan::Candidate& candidate, double seconds);

}  // namespace sporkle::tuning
