#include "sporkle/tune.hpp"

#include "ops/conv/validate.hpp"
#include "runtime/operation/tuning.hpp"

namespace sporkle {

std::vector<TuneResult> tune(const Device& device, std::span<const BenchLayer> layers,
                             const TuneOptions& options) {
  std::vector<detail::TuneJob> jobs;
  for (const BenchLayer& layer : layers) {
    jobs.push_back(detail::tune_job_for(device, conv::validate_layer(layer), layer.name,
                                        layer.options.algorithm));
  }
  return detail::tune_jobs(jobs, options);
}

}  // namespace sporkle
