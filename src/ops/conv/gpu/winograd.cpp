// A 3x3 convolution in three launches: transform the input, multiply, transform back. The middle
// one is a grouped 1x1 convolution, left to the implicit GEMM; winograd.glsl describes its
// operands.
#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <span>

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
            .output_layout = problem_.output_layout,
            // The transforms magnify its errors, which only float16's contract has room for.
            .precision = problem_.dtype == DType::float16 ? Precision::fast : Precision::strict};
  }

  [[nodiscard]] std::size_t transformed_bytes() const {
    return bytes_for(std::max(inputs(), kernels()));
  }
  [[nodiscard]] std::size_t product_bytes() const { return bytes_for(outputs()); }

  [[nodiscard]] bool fits(const hal::Capabilities& device) const {
    return std::max(transformed_bytes(), product_bytes()) <= device.max_scratch_bytes;
  }

  /// Turns estimates for the product into those for the whole.
  void complete(std::span<plan::Estimate> estimates, const hal::Machine& machine) const {
    const double seconds = plan::predict_seconds(of_images(inputs()), machine) +
                           plan::predict_seconds(of_images(outputs()), machine);
    for (plan::Estimate& estimate : estimates) {
      estimate.configuration.parameters.push_back({"tile", tile_});
      estimate.seconds += seconds;
    }
  }

  [[nodiscard]] plan::Recipe around(plan::Recipe recipe, const hal::Capabilities& device,
                                    plan::Sizes sizes) const {
    for (std::vector<plan::Step>* const steps : {&recipe.pack, &recipe.run}) {
      for (plan::Step& step : *steps) {
        std::ranges::replace(step.bindings, kInput, kTransformed);
        std::ranges::replace(step.bindings, kWeights, kTransformed);
        std::ranges::replace(step.bindings, kOutput, kProducts);
      }
    }
    recipe.pack.insert(
        recipe.pack.begin(),
        filter_arguments(shaders::winograd_weights, problem_)
            .constants({{"TILE", tile_}})
            .step({kWeights, kTransformed}, linalg::streaming(kernels(), points_ + 9), device));
    recipe.run.insert(recipe.run.begin(),
                      arguments_of(shaders::winograd_input, sizes)
                          .step({kInput, kTransformed}, of_images(inputs()), device));
    recipe.run.push_back(arguments_of(shaders::winograd_output, sizes)
                             .step({kProducts, plan::kPacked, kBias, kResidual, kOutput},
                                   of_images(outputs()), device));
    recipe.scratch_bytes[kTransformed - plan::kScratch] = transformed_bytes();
    recipe.scratch_bytes[kProducts - plan::kScratch] = product_bytes();
    recipe.packing = fmt::format("winograd {}, {}", tile_, recipe.packing);
    return recipe;
  }

 private:
  // For winograd_tasks.glsl.
  [[nodiscard]] linalg::Arguments arguments_of(const hal::Shader& shader, plan::Sizes sizes) const {
    linalg::Arguments arguments = problem_arguments(shader, problem_, sizes);
    arguments.constants({{"THREADS", linalg::kElementThreads}, {"TILE", tile_}})
        .divisors({{"RECIPROCAL_TILES", tiles_},
                   {"RECIPROCAL_IMAGE_TILES", tiles_ / problem_.batch},
                   {"RECIPROCAL_TILES_ACROSS", ceil_div(problem_.x.output, tile_)}});
    return arguments;
  }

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
    return linalg::streaming(tiles, points_ + (tile_ * tile_));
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
    if (!transform.fits(device)) continue;
    std::vector<plan::Estimate> own =
        gpu_implicit_gemm().configurations(transform.product(), device);
    transform.complete(own, device.machine);
    std::ranges::move(own, std::back_inserter(estimates));
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  const auto suits = [](const Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (problem.is_exact) return "its transforms round";
  if (!suits(problem.y) || !suits(problem.x))
    return "it needs a 3x3 kernel with no stride or dilation";
  return configurations(problem, device).empty() ? "its transforms would take too much memory" : "";
}

std::optional<plan::Estimate> fit(const Problem& problem, const plan::Configuration& like,
                                  const hal::Capabilities& device) {
  const Transform transform(problem, like["tile"]);
  if (!transform.fits(device)) return std::nullopt;
  std::optional<plan::Estimate> estimate =
      gpu_implicit_gemm().fit(transform.product(), like, device);
  if (estimate) transform.complete({&*estimate, 1}, device.machine);
  return estimate;
}

std::vector<plan::Estimate> relatives(const Problem& problem, const plan::Configuration& owner,
                                      const hal::Capabilities& device) {
  const Transform transform(problem, owner["tile"]);
  if (!transform.fits(device)) return {};
  std::vector<plan::Estimate> estimates =
      gpu_implicit_gemm().relatives(transform.product(), owner, device);
  transform.complete(estimates, device.machine);
  return estimates;
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const Transform transform(problem, configuration["tile"]);
  return transform.around(
      gpu_implicit_gemm().recipe(transform.product(), configuration, device, sizes), device, sizes);
}

}  // namespace

Algorithm gpu_winograd() {
  return {.name = "winograd",
          .code = hal::Code::glsl,
          .refusal = refusal,
          .configurations = configurations,
          .recipe = recipe,
          .fit = fit,
          .relatives = relatives};
}

}  // namespace sporkle::conv
