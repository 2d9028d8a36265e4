// A 3x3 convolution in three launches: transform the input, multiply, transform back. The middle
// one is a grouped 1x1 convolution, left to the implicit GEMM; winograd.glsl describes its
// operands.
#include <fmt/format.h>

#include <algorithm>

#include "ops/conv/algorithms.hpp"
#include "ops/conv/applicability.hpp"
#include "ops/conv/gpu/blocking.hpp"
#include "shaders/winograd_input.hpp"
#include "shaders/winograd_output.hpp"
#include "shaders/winograd_weights.hpp"

namespace sporkle::conv {
namespace {

// The implicit GEMM has the first scratch slot.
constexpr plan::Slot kTransformed =
    plan::kScratch + 1;  // The weights while packing; then the input.
constexpr plan::Slot kProducts = plan::kScratch + 2;

class Transform {
 public:
  Transform(const Problem& problem, std::int64_t tile)
      : problem_(problem),
        tile_(tile),
        points_((tile + 2) * (tile + 2)),
        tiles_(problem.batch * ceil_div(problem.y.output, tile) *
               ceil_div(problem.x.output, tile)) {}

  [[nodiscard]] Problem product() const {
    return {.groups = points_ * problem_.groups,
            .channels = problem_.channels,
            .filters = problem_.filters,
            .x = {.input = tiles_, .output = tiles_},
            .input_layout = problem_.input_layout,
            .output_layout = problem_.output_layout};
  }

  [[nodiscard]] std::size_t transformed_bytes() const {
    return bytes_for(std::max(inputs(), kernels()));
  }
  [[nodiscard]] std::size_t product_bytes() const { return bytes_for(outputs()); }

  [[nodiscard]] double predict_seconds(const hal::Machine& machine) const {
    return plan::predict_seconds(of_images(inputs()), machine) +
           plan::predict_seconds(of_images(outputs()), machine);
  }

  [[nodiscard]] plan::Recipe around(plan::Recipe recipe, const hal::Capabilities& device) const {
    for (std::vector<plan::Step>* const steps : {&recipe.pack, &recipe.run}) {
      for (plan::Step& step : *steps) {
        std::ranges::replace(step.bindings, kInput, kTransformed);
        std::ranges::replace(step.bindings, kWeights, kTransformed);
        std::ranges::replace(step.bindings, kOutput, kProducts);
      }
    }
    const Constants own{{"THREADS", kElementThreads}, {"TILE", tile_}};
    const hal::GlslSource weights{&shaders::winograd_weights, weight_constants(problem_, own)};
    const hal::GlslSource input{&shaders::winograd_input, problem_constants(problem_, own)};
    const hal::GlslSource output{&shaders::winograd_output, problem_constants(problem_, own)};
    recipe.pack.insert(recipe.pack.begin(),
                       plan::make_step(weights, {kWeights, kTransformed},
                                       streaming(kernels(), points_ + 9), device));
    recipe.run.insert(recipe.run.begin(),
                      plan::make_step(input, {kInput, kTransformed}, of_images(inputs()), device));
    recipe.run.push_back(plan::make_step(output,
                                         {kProducts, plan::kPacked, kBias, kResidual, kOutput},
                                         of_images(outputs()), device));
    recipe.scratch_bytes[kTransformed - plan::kScratch] = transformed_bytes();
    recipe.scratch_bytes[kProducts - plan::kScratch] = product_bytes();
    recipe.packing = fmt::format("winograd {}, {}", tile_, recipe.packing);
    return recipe;
  }

 private:
  // How many tiles are transformed.
  [[nodiscard]] std::int64_t kernels() const {
    return problem_.groups * problem_.filters * problem_.channels;
  }
  [[nodiscard]] std::int64_t inputs() const { return tiles_ * problem_.groups * problem_.channels; }
  [[nodiscard]] std::int64_t outputs() const { return tiles_ * problem_.groups * problem_.filters; }

  [[nodiscard]] std::size_t bytes_for(std::int64_t tiles) const {
    return static_cast<std::size_t>(tiles * points_) * sizeof(float);
  }
  [[nodiscard]] plan::Workload of_images(std::int64_t tiles) const {
    return streaming(tiles, points_ + (tile_ * tile_));
  }

  const Problem& problem_;
  std::int64_t tile_;
  std::int64_t points_;
  std::int64_t tiles_;
};

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  for (std::int64_t tile = 2; tile <= largest_winograd_tile(problem); tile *= 2) {
    const Transform transform(problem, tile);
    if (std::max(transform.transformed_bytes(), transform.product_bytes()) >
        device.max_scratch_bytes)
      continue;
    const double seconds = transform.predict_seconds(device.machine);
    for (plan::Estimate& estimate :
         gpu_implicit_gemm().configurations(transform.product(), device)) {
      estimate.configuration.parameters.push_back({"tile", tile});
      estimates.push_back({std::move(estimate.configuration), estimate.seconds + seconds});
    }
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  const auto suits = [](const Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!suits(problem.y) || !suits(problem.x))
    return "it needs a 3x3 kernel with no stride or dilation";
  return configurations(problem, device).empty() ? "its transforms would take too much memory" : "";
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device) {
  const Transform transform(problem, configuration["tile"]);
  return transform.around(gpu_implicit_gemm().recipe(transform.product(), configuration, device),
                          device);
}

}  // namespace

Algorithm gpu_winograd() {
  return {"winograd", hal::Code::glsl, refusal, configurations, recipe};
}

}  // namespace sporkle::conv
