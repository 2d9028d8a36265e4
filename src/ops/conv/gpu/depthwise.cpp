// Chooses how many rows a thread of depthwise.comp takes.
#include "shaders/depthwise.hpp"

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/applicability.hpp"
#include "ops/conv/gpu/arguments.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

// The kernel is unrolled, and keeps a column of its input in registers.
constexpr std::int64_t kMostTaps = 169;
constexpr std::int64_t kMostInputRows = 32;

std::int64_t input_rows(const Axis& y, std::int64_t rows) {
  return y.source(rows - 1, y.kernel - 1) - y.source(0, 0) + 1;
}

std::string refusal(const Problem& problem, const hal::Capabilities& /*device*/) {
  if (std::string reason = depthwise_refusal(problem); !reason.empty()) return reason;
  const bool fits = problem.taps() <= kMostTaps && input_rows(problem.y, 1) <= kMostInputRows;
  return fits ? "" : "its window is too large for registers";
}

plan::Workload workload(const Problem& problem, std::int64_t rows) {
  constexpr std::int64_t kLoad = 6;  // In multiply-adds, as is the next.
  constexpr std::int64_t kThreadStart = 60;
  const std::int64_t loads = (input_rows(problem.y, rows) * problem.x.kernel) + problem.taps();
  const std::int64_t threads =
      problem.batch * problem.groups * ceil_div(problem.y.output, rows) * problem.x.output;
  const std::int64_t operations = (rows * problem.taps()) + ((loads + rows) * kLoad) + kThreadStart;
  return {
      .groups = ceil_div(threads, linalg::kElementThreads),
      .operations = static_cast<double>(linalg::kElementThreads * operations),
      .bytes = static_cast<double>(linalg::kElementThreads * (input_rows(problem.y, rows) + rows)) *
               sizeof(float),
      .round_trips = 1 + (static_cast<double>(loads) / 32),
      .footprint = problem.image_bytes(),
      .threads = linalg::kElementThreads,
      .registers_per_thread = 24 + rows + input_rows(problem.y, rows)};
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  for (std::int64_t rows = 1; rows <= 8 && input_rows(problem.y, rows) <= kMostInputRows;
       rows *= 2) {
    estimates.push_back(
        {{{{"rows", rows}}}, plan::predict_seconds(workload(problem, rows), device.machine)});
  }
  return estimates;
}

std::optional<plan::Estimate> fit(const Problem& problem, const plan::Configuration& like,
                                  const hal::Capabilities& device) {
  return plan::Estimate{like,
                        plan::predict_seconds(workload(problem, like["rows"]), device.machine)};
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const std::int64_t rows = configuration["rows"];
  plan::Recipe recipe;
  recipe.run.push_back(
      problem_arguments(shaders::depthwise, problem, sizes)
          .constants({{"THREADS", linalg::kElementThreads}, {"ROWS", rows}})
          .divisors(
              {{"RECIPROCAL_PLANE_THREADS", ceil_div(problem.y.output, rows) * problem.x.output}})
          .step({kInput, kWeights, kBias, kResidual, kOutput}, workload(problem, rows), device));
  return recipe;
}

}  // namespace

Algorithm gpu_depthwise() {
  return {.name = "depthwise",
          .code = hal::Code::glsl,
          .refusal = refusal,
          .configurations = configurations,
          .recipe = recipe,
          .fit = fit};
}

}  // namespace sporkle::conv
