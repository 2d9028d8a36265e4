#include "shaders/naive.hpp"
#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/constants.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  // A loop's last test counts as an iteration.
  if (problem.channels * (problem.taps() + 2) < device.max_loop_iterations) return {};
  return fmt::format("a sum of {} terms is a longer loop than this driver runs", problem.terms());
}

plan::Workload workload(const Problem& problem) {
  constexpr double kOperationsPerTerm = 10;  // Two loads, each worth several multiply-adds.
  constexpr double kLoadsInFlight = 8;
  const auto terms = static_cast<double>(problem.terms());
  const auto channels = static_cast<double>(problem.channels);
  return {.groups = ceil_div(problem.outputs(), kElementThreads),
          .operations = kElementThreads * ((terms * kOperationsPerTerm) + 40),
          .bytes = kElementThreads * (channels + 1) * sizeof(float),
          .round_trips = 1 + (terms / kLoadsInFlight),
          .footprint = problem.image_bytes(),
          .threads = kElementThreads,
          .registers_per_thread = 32};
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  return {{{}, plan::predict_seconds(workload(problem), device.machine)}};
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& /*configuration*/,
                    const hal::Capabilities& device) {
  const hal::GlslSource source{&shaders::naive,
                               problem_constants(problem, {{"THREADS", kElementThreads}})};
  return {.run = {plan::make_step(source, {kInput, kWeights, kBias, kResidual, kOutput},
                                  workload(problem), device)}};
}

}  // namespace

Algorithm gpu_naive() {
  return {"naive", hal::Code::glsl, refusal, configurations, recipe};
}

}  // namespace sporkle::conv
