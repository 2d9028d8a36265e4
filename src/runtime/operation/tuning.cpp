#include "runtime/operation/tuning.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "ops/attention/operation.hpp"
#include "ops/matmul/operation.hpp"
#include "runtime/device.hpp"
#include "runtime/plan_cache.hpp"

namespace sporkle::detail {
namespace {

TuneResult tune_job(const TuneJob& job, const std::function<bool(double)>& go_on) {
  DeviceState& state = Access::state(job.device);
  const TuneResult result =
      state.tuner.tune(job.signature->operation(), job.signature->options.algorithm, go_on);
  state.one_shot_plans->forget_choices();
  return result;
}

}  // namespace

TuneJob tune_job_for(const Device& device, const conv::Problem& problem, const std::string& name,
                     const std::string& algorithm) {
  const OperationOptions options{.name = name.empty() ? "conv2d" : name + ": conv2d",
                                 .algorithm = algorithm};
  return {device, std::make_shared<const ConvSignature>(problem, options)};
}

TuneJob tune_job_for(const Device& device, const matmul::Problem& problem,
                     const std::string& name) {
  using MatmulSignature = ProblemSignature<matmul::Operation, matmul::Problem>;
  return {device, std::make_shared<const MatmulSignature>(
                      problem, OperationOptions{.name = name + ": matmul"})};
}

TuneJob tune_job_for(const Device& device, const attention::Problem& problem,
                     const std::string& name) {
  using AttentionSignature = ProblemSignature<attention::Operation, attention::Problem>;
  return {device, std::make_shared<const AttentionSignature>(
                      problem, OperationOptions{.name = name + ": attention"})};
}

void require_budget(const TuneOptions& options) {
  if (std::isnan(options.seconds) || options.seconds < 0) {
    fail("tune: the budget must be zero or more seconds; got {}", options.seconds);
  }
}

std::vector<TuneResult> tune_jobs(std::span<const TuneJob> jobs, const TuneOptions& options) {
  require_budget(options);
  const Stopwatch clock;
  bool stopped = false;
  std::vector<TuneResult> results(jobs.size());
  std::vector<std::size_t> open(jobs.size());
  std::iota(open.begin(), open.end(), 0);

  // In each pass a job gets an equal share of the time that is left, and at least one heat.
  do {
    for (std::size_t left = open.size(); const std::size_t job : open) {
      const double deadline =
          clock.seconds() + ((options.seconds - clock.seconds()) / static_cast<double>(left));
      const auto before = static_cast<double>(jobs.size() - left--);
      bool begun = false;
      const auto go_on = [&](double done) {
        stopped =
            stopped || (options.progress &&
                        !options.progress((before + done) / static_cast<double>(jobs.size())));
        return !stopped &&
               clock.seconds() < (std::exchange(begun, true) ? deadline : options.seconds);
      };
      const int measured = results[job].measured;
      results[job] = tune_job(jobs[job], go_on);
      results[job].measured += measured;
    }
    std::erase_if(open, [&](std::size_t job) { return results[job].complete; });
  } while (!open.empty() && !stopped && clock.seconds() < options.seconds);
  if (options.progress && open.empty() && !stopped) options.progress(1);
  return results;
}

}  // namespace sporkle::detail
