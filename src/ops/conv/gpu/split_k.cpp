#include "ops/conv/gpu/split_k.hpp"

#include "ops/conv/gpu/constants.hpp"
#include "shaders/sum_splits.hpp"

namespace sporkle::conv {
namespace {

plan::Workload summing(const SplitK& split) {
  const std::int64_t unit = split.problem.output_has_quads() ? 4 : 1;
  return streaming(split.problem.outputs() / unit, split.splits + 1,
                   static_cast<std::size_t>(unit) * split.problem.sum_bytes());
}

}  // namespace

plan::Workload streaming(std::int64_t threads, std::int64_t accesses, std::size_t access_bytes) {
  const auto count = static_cast<double>(accesses);
  const double bytes = count * static_cast<double>(access_bytes);
  return {.groups = ceil_div(threads, kElementThreads),
          .operations = kElementThreads * (bytes + 16),
          .bytes = kElementThreads * bytes,
          .round_trips = 1 + (count / 8),
          .footprint = static_cast<double>(threads) * bytes,
          .threads = kElementThreads,
          .registers_per_thread = 32};
}

double SplitK::predict_seconds(const plan::Workload& multiplying,
                               const hal::Machine& machine) const {
  return plan::predict_seconds(multiplying, machine) +
         (splits > 1 ? plan::predict_seconds(summing(*this), machine) : 0);
}

plan::Recipe SplitK::recipe(const hal::GlslSource& multiply, plan::Slot weights,
                            const plan::Workload& multiplying,
                            const hal::Capabilities& device) const {
  const std::vector<plan::Slot> bindings{kInput,    weights, kBias,
                                         kResidual, kOutput, plan::kScratch};
  plan::Recipe recipe{.run = {plan::make_step(multiply, bindings, multiplying, device)},
                      .scratch_bytes = {scratch_bytes()}};
  if (splits > 1) {
    const hal::GlslSource sum{
        &shaders::sum_splits,
        problem_constants(problem, {{"THREADS", kElementThreads}, {"SPLITS", splits}})};
    recipe.run.push_back(plan::make_step(sum, bindings, summing(*this), device));
  }
  return recipe;
}

}  // namespace sporkle::conv
