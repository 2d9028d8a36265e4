#include "api/tune.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "api/state.hpp"
#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle {

namespace {

TuneResult tune_job(const detail::TuneJob& job, const std::function<bool(double)>& go_on) {
  detail::DeviceState& state = detail::Access::state(job.device);
  const std::string name = job.name.empty() ? "conv2d" : job.name + ": conv2d";
  const TuneResult result =
      state.tuner.tune(conv::Operation(job.problem, name), job.algorithm, go_on);
  const std::scoped_lock lock(state.one_shot_mutex);
  state.one_shot_plans.erase({job.problem, job.algorithm});
  return result;
}

}  // namespace

void detail::require_budget(const TuneOptions& options) {
  if (std::isnan(options.seconds) || options.seconds < 0) {
    fail("tune: the budget must be zero or more seconds; got {}", options.seconds);
  }
}

std::vector<TuneResult> detail::tune_jobs(std::span<const TuneJob> jobs,
                                          const TuneOptions& options) {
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

std::vector<TuneResult> tune(const Device& device, std::span<const BenchLayer> layers,
                             const TuneOptions& options) {
  std::vector<detail::TuneJob> jobs;
  for (const BenchLayer& layer : layers) {
    jobs.push_back({device, conv::validate_layer(layer), layer.options.algorithm, layer.name});
  }
  return detail::tune_jobs(jobs, options);
}

}  // namespace sporkle
