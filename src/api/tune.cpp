#include "api/tune.hpp"

#include <cmath>
#include <utility>

#include "api/state.hpp"
#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle {

std::vector<TuneResult> detail::tune_jobs(const Device& device, std::span<const TuneJob> jobs,
                                          const TuneOptions& options) {
  if (std::isnan(options.seconds) || options.seconds < 0) {
    fail("tune: the budget must be zero or more seconds; got {}", options.seconds);
  }
  tuning::Tuner& tuner = Access::state(device).tuner;
  const auto count = static_cast<double>(jobs.size());
  const Stopwatch clock;
  bool stopped = false;
  std::vector<TuneResult> results;
  for (const TuneJob& job : jobs) {
    const auto index = static_cast<double>(results.size());
    // An equal share of what is left, so that a short budget still reaches the last job.
    const double deadline =
        clock.seconds() + ((options.seconds - clock.seconds()) / (count - index));
    bool begun = false;
    const auto go_on = [&](double done) {
      stopped = stopped || (options.progress && !options.progress((index + done) / count));
      return !stopped &&
             clock.seconds() < (std::exchange(begun, true) ? deadline : options.seconds);
    };
    results.push_back(tuner.tune(conv::Operation(job.problem), job.algorithm, go_on));
  }
  return results;
}

std::vector<TuneResult> tune(const Device& device, std::span<const BenchLayer> layers,
                             const TuneOptions& options) {
  std::vector<detail::TuneJob> jobs;
  for (const BenchLayer& layer : layers) {
    jobs.push_back({conv::validate_layer(layer), layer.options.algorithm});
  }
  return detail::tune_jobs(device, jobs, options);
}

}  // namespace sporkle
