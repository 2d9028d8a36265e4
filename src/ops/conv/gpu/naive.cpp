#include "shaders/naive.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/arguments.hpp"

#include "ops/gemm/summation.hpp"

namespace sporkle::conv {
namespace {

plan::Workload workload(const Problem& problem, std::int64_t splits) {
  constexpr double kOperationsPerTerm = 10;  // Two loads, each worth several multiply-adds.
  constexpr double kLoadsInFlight = 8;
  const double terms = as_double(ceil_div(problem.terms(), splits));
  const double channels = splits > 1 ? terms : as_double(problem.channels);
  return {.groups = ceil_div(problem.outputs() * splits, linalg::kElementThreads),
          .operations = linalg::kElementThreads * ((terms * kOperationsPerTerm) + 40),
          .bytes = linalg::kElementThreads * (channels + 1) * sizeof(float),
          .round_trips = 1 + (terms / kLoadsInFlight),
          .footprint = problem.image_bytes(),
          .threads = linalg::kElementThreads,
          .registers_per_thread = 32};
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  // Past a thread for each block, splitting gains nothing.
  for (std::int64_t splits = 1; splits <= ceil_div(problem.terms(), linalg::kBlockTerms) &&
                                split_k(problem, splits).fits(device);
       splits *= 4) {
    if (problem.terms() / splits > device.max_loop_iterations / 2) continue;
    plan::Configuration configuration;
    if (splits > 1) configuration.parameters = {{"splits", splits}};
    estimates.push_back(
        {std::move(configuration),
         split_k(problem, splits).predict_seconds(workload(problem, splits), device.machine)});
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  if (!configurations(problem, device).empty()) return {};
  return fmt::format("a sum of {} terms is a longer loop than this driver runs", problem.terms());
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const std::int64_t splits = configuration.value_or("splits", 1);
  const std::int64_t block_terms = linalg::block_terms(problem.dtype, problem.precision);
  const auto summation = linalg::summation_for(ceil_div(problem.terms(), block_terms * splits));
  linalg::Arguments arguments = problem_arguments(shaders::naive, problem, sizes);
  arguments.constants({{"THREADS", linalg::kElementThreads},
                       {"BLOCK_TERMS", block_terms},
                       {"SUMMATION", static_cast<std::int64_t>(summation)}});
  return split_k_recipe(problem, splits, sizes, arguments, kWeights, workload(problem, splits),
                        device);
}

}  // namespace

Algorithm gpu_naive() {
  return {"naive", hal::Code::glsl, refusal, configurations, recipe, {"splits"}};
}

}  // namespace sporkle::conv
