#include "shaders/naive.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/constants.hpp"
#include "ops/conv/gpu/split_k.hpp"
#include "ops/conv/summation.hpp"

namespace sporkle::conv {
namespace {

plan::Workload workload(const Problem& problem, std::int64_t splits) {
  constexpr double kOperationsPerTerm = 10;  // Two loads, each worth several multiply-adds.
  constexpr double kLoadsInFlight = 8;
  const double terms = as_double(ceil_div(problem.terms(), splits));
  const double channels = splits > 1 ? terms : as_double(problem.channels);
  return {.groups = ceil_div(problem.outputs() * splits, kElementThreads),
          .operations = kElementThreads * ((terms * kOperationsPerTerm) + 40),
          .bytes = kElementThreads * (channels + 1) * sizeof(float),
          .round_trips = 1 + (terms / kLoadsInFlight),
          .footprint = problem.image_bytes(),
          .threads = kElementThreads,
          .registers_per_thread = 32};
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  // Past a thread for each block, splitting gains nothing.
  for (std::int64_t splits = 1;
       splits <= ceil_div(problem.terms(), kBlockTerms) && SplitK{problem, splits}.fits(device);
       splits *= 4) {
    if (problem.terms() / splits > device.max_loop_iterations / 2) continue;
    plan::Configuration configuration;
    if (splits > 1) configuration.parameters = {{"splits", splits}};
    estimates.push_back({std::move(configuration), SplitK{problem, splits}.predict_seconds(
                                                       workload(problem, splits), device.machine)});
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  if (!configurations(problem, device).empty()) return {};
  return fmt::format("a sum of {} terms is a longer loop than this driver runs", problem.terms());
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device) {
  const std::int64_t splits = configuration.value_or("splits", 1);
  const hal::GlslSource source{&shaders::naive,
                               problem_constants(problem, {{"THREADS", kElementThreads},
                                                           {"SPLITS", splits},
                                                           {"BLOCK_TERMS", block_terms(problem)}})};
  return SplitK{problem, splits}.recipe(source, kWeights, workload(problem, splits), device);
}

}  // namespace

Algorithm gpu_naive() {
  return {"naive", hal::Code::glsl, refusal, configurations, recipe};
}

}  // namespace sporkle::conv
