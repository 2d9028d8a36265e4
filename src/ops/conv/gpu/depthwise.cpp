// Chooses how many outputs a thread takes, in depthwise.comp or depthwise_quads.comp.
#include "shaders/depthwise.hpp"

#include <algorithm>
#include <iterator>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/applicability.hpp"
#include "ops/conv/gpu/arguments.hpp"
#include "plan/cost_model.hpp"
#include "shaders/depthwise_quads.hpp"
#include "shaders/pack_weights.hpp"

namespace sporkle::conv {
namespace {

// The kernels are unrolled, and keep a column or a line of their input in registers.
constexpr std::int64_t kMostTaps = 169;
constexpr std::int64_t kMostSpan = 32;

// The inputs from the first to the last that so many neighbouring outputs read.
std::int64_t span_of(const Axis& axis, std::int64_t outputs) {
  return axis.source(outputs - 1, axis.kernel - 1) - axis.source(0, 0) + 1;
}

std::string refusal(const Problem& problem, const hal::Capabilities& /*device*/) {
  if (std::string reason = depthwise_refusal(problem); !reason.empty()) return reason;
  const bool fits = problem.taps() <= kMostTaps && span_of(problem.y, 1) <= kMostSpan;
  return fits ? "" : "its window is too large for registers";
}

bool has_quads(const Problem& problem) {
  return problem.input_layout == Layout::nhwc && problem.groups % 4 == 0;
}

namespace singles {

plan::Workload workload(const Problem& problem, std::int64_t rows) {
  constexpr std::int64_t kLoad = 6;  // In multiply-adds, as is the next.
  constexpr std::int64_t kThreadStart = 60;
  const std::int64_t loads = (span_of(problem.y, rows) * problem.x.kernel) + problem.taps();
  const std::int64_t threads =
      problem.batch * problem.groups * ceil_div(problem.y.output, rows) * problem.x.output;
  const std::int64_t operations = (rows * problem.taps()) + ((loads + rows) * kLoad) + kThreadStart;
  // Beside the other kernel's packed weights, its own are slow to come.
  constexpr std::int64_t kScatteredLoad = 24;
  const std::int64_t scattered = has_quads(problem) ? problem.taps() : 0;
  return {
      .groups = ceil_div(threads, linalg::kElementThreads),
      .operations = static_cast<double>(linalg::kElementThreads *
                                        (operations + (scattered * kScatteredLoad))),
      .bytes = static_cast<double>(linalg::kElementThreads * (span_of(problem.y, rows) + rows)) *
               sizeof(float),
      .round_trips = 1 + (static_cast<double>(loads) / 32) + (as_double(scattered) / 4),
      .footprint = problem.image_bytes(),
      .threads = linalg::kElementThreads,
      .registers_per_thread = 24 + rows + span_of(problem.y, rows)};
}

plan::Recipe recipe(const Problem& problem, std::int64_t rows, const hal::Capabilities& device,
                    plan::Sizes sizes) {
  plan::Recipe recipe;
  recipe.run.push_back(
      problem_arguments(shaders::depthwise, problem, sizes)
          .constants({{"THREADS", linalg::kElementThreads}, {"ROWS", rows}})
          .divisors(
              {{"RECIPROCAL_PLANE_THREADS", ceil_div(problem.y.output, rows) * problem.x.output}})
          .step({kInput, kWeights, kBias, kResidual, kOutput}, workload(problem, rows), device));
  return recipe;
}

}  // namespace singles

/// A thread's outputs in depthwise_quads.comp.
struct Patch {
  static constexpr std::int64_t kThreads = hal::baseline::kThreads;

  const Problem& problem;
  std::int64_t rows;
  std::int64_t columns;

  static Patch of(const Problem& problem, const plan::Configuration& c) {
    return {problem, c["rows"], c["columns"]};
  }
  [[nodiscard]] plan::Configuration configuration() const {
    return {{{"rows", rows}, {"columns", columns}}};
  }

  [[nodiscard]] bool fits() const {
    return std::max(span_of(problem.y, rows), span_of(problem.x, columns)) <= kMostSpan &&
           registers() <= hal::kNvidiaThreadRegisters;
  }

  [[nodiscard]] std::int64_t across() const { return ceil_div(problem.x.output, columns); }
  [[nodiscard]] std::int64_t in_image() const {
    return ceil_div(problem.y.output, rows) * across();
  }
  [[nodiscard]] std::int64_t line() const {
    return std::min(span_of(problem.x, columns), columns * problem.x.kernel);
  }
  [[nodiscard]] std::int64_t lines() const {
    return std::min(span_of(problem.y, rows), rows * problem.y.kernel);
  }
  // A row of weights stays for as long as the lines that it multiplies take to come.
  [[nodiscard]] std::int64_t registers() const {
    const std::int64_t weights =
        rows == 1 ? 1 : std::min(rows, problem.y.kernel) * problem.x.kernel;
    return 24 + (4 * ((rows * columns) + line() + weights));
  }

  [[nodiscard]] plan::Workload workload() const {
    constexpr std::int64_t kLoad = 10;  // In multiply-adds, as are the next.
    constexpr std::int64_t kStore = 30;
    constexpr std::int64_t kThreadStart = 60;
    const std::int64_t outputs = rows * columns;
    const std::int64_t loads = lines() * line();
    const std::int64_t operations = (outputs * ((4 * problem.taps()) + kStore)) +
                                    ((loads + problem.taps()) * kLoad) + kThreadStart;
    const std::int64_t quads = (lines() * columns * problem.x.stride) + outputs;
    return {.groups = ceil_div(problem.batch * in_image() * problem.groups / 4, kThreads),
            .operations = as_double(kThreads * operations),
            .bytes = as_double(kThreads * quads * 4) * static_cast<double>(size_of(problem.dtype)),
            .round_trips = 1 + (rows == 1 ? as_double(lines()) : as_double(loads) / 16),
            .footprint = problem.image_bytes(),
            .threads = kThreads,
            .registers_per_thread = registers()};
  }

  [[nodiscard]] plan::Recipe recipe(const hal::Capabilities& device, plan::Sizes sizes) const {
    Problem one_panel = problem;
    std::swap(one_panel.groups, one_panel.filters);
    const std::int64_t words = problem.taps() * problem.groups;
    plan::Recipe recipe{.packed_bytes = static_cast<std::size_t>(words) * sizeof(float),
                        .packing = "depthwise by tap"};
    recipe.pack.push_back(
        filter_arguments(shaders::pack_weights, one_panel)
            .constants({{"PANEL_N", problem.groups}, {"PANEL_DEPTH", 1}, {"PAIRS", 0}})
            .step({kWeights, plan::kPacked}, linalg::streaming(words, 2), device));
    recipe.run.push_back(
        problem_arguments(shaders::depthwise_quads, problem, sizes)
            .constants({{"THREADS", kThreads}, {"ROWS", rows}, {"COLUMNS", columns}})
            .divisors(
                {{"RECIPROCAL_IMAGE_TILES", in_image()}, {"RECIPROCAL_TILES_ACROSS", across()}})
            .step({kInput, plan::kPacked, kBias, kResidual, kOutput}, workload(), device));
    return recipe;
  }
};

std::vector<Patch> patches_for(const Problem& problem, const hal::Capabilities& device) {
  std::vector<Patch> patches;
  const auto add = [&](std::initializer_list<Patch> more) {
    std::ranges::copy_if(more, std::back_inserter(patches), &Patch::fits);
  };
  add({{problem, 4, 2}, {problem, 2, 4}, {problem, 4, 4}, {problem, 2, 7}, {problem, 1, 7}});
  // Small ones measure slower, even on small images, wherever large ones fit and share their loads.
  const bool share_little = problem.y.kernel == 1 || problem.y.stride > 1;
  if (patches.empty() || share_little || plan::has_few_registers(device.machine))
    add({{problem, 2, 2}, {problem, 1, 4}, {problem, 1, 2}});
  return patches;
}

bool takes_quads(const plan::Configuration& configuration) {
  return configuration.value_or("columns", 0) > 0;
}

std::optional<plan::Estimate> fit(const Problem& problem, const plan::Configuration& like,
                                  const hal::Capabilities& device) {
  const plan::Workload workload = takes_quads(like) ? Patch::of(problem, like).workload()
                                                    : singles::workload(problem, like["rows"]);
  return plan::Estimate{like, plan::predict_seconds(workload, device.machine)};
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  const auto add = [&](const plan::Configuration& configuration) {
    estimates.push_back(engaged(fit(problem, configuration, device)));
  };
  for (std::int64_t rows = 1; rows <= 8 && span_of(problem.y, rows) <= kMostSpan; rows *= 2)
    add({{{"rows", rows}}});
  if (has_quads(problem)) {
    for (const Patch& patch : patches_for(problem, device)) add(patch.configuration());
  }
  return estimates;
}

std::vector<plan::Estimate> relatives(const Problem& problem, const plan::Configuration& owner,
                                      const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates = configurations(problem, device);
  std::erase_if(estimates, [&](const plan::Estimate& estimate) {
    return takes_quads(estimate.configuration) != takes_quads(owner);
  });
  return estimates;
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  return takes_quads(configuration)
             ? Patch::of(problem, configuration).recipe(device, sizes)
             : singles::recipe(problem, configuration["rows"], device, sizes);
}

}  // namespace

Algorithm gpu_depthwise() {
  return {.name = "depthwise",
          .code = hal::Code::glsl,
          .refusal = refusal,
          .configurations = configurations,
          .recipe = recipe,
          .fit = fit,
          .relatives = relatives};
}

}  // namespace sporkle::conv
