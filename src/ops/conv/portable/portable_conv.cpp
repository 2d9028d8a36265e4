#include "ops/conv/portable/portable_conv.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "ops/builtin/chain_function.hpp"
#include "ops/builtin/library.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/arguments.hpp"
#include "ops/gemm/summation.hpp"
#include "ops/kernel/code.hpp"
#include "plan/cost_model.hpp"
#include "shaders/float32_activations.hpp"
#include "shaders/float64_activations.hpp"
#include "shaders/functions.hpp"
#include "shaders/portable_conv.hpp"
#include "shaders/portable_epilogue.hpp"
#include "shaders/portable_sum_splits.hpp"

namespace sporkle::conv {
namespace {

constexpr std::int64_t kThreads = kernel::kDefaultThreads;

struct Tiling {
  std::int64_t pixels;
  std::int64_t filters;
  std::int64_t own_pixels;  ///< Of a thread.

  [[nodiscard]] std::int64_t own_filters() const {
    return pixels * filters / own_pixels / kThreads;
  }
};

// For groups of many filters, of few, and of one.
constexpr Tiling kTilings[] = {{.pixels = 64, .filters = 64, .own_pixels = 4},
                               {.pixels = 128, .filters = 16, .own_pixels = 2},
                               {.pixels = 256, .filters = 1, .own_pixels = 1}};

// The terms of a step, which fill the same shared memory in either precision.
std::int64_t depth_of(const Problem& problem) {
  return problem.dtype == DType::float64 ? 4 : 8;
}

std::int64_t steps_of(const Problem& problem, std::int64_t splits) {
  return ceil_div(ceil_div(problem.terms(), depth_of(problem)), splits);
}

plan::Workload workload(const Problem& problem, const Tiling& tiling, std::int64_t splits) {
  constexpr double kOperationsPerGather = 20;
  // GPUs take from 2 to 64 times as long in float64, and do not say which.
  const double per_product = problem.dtype == DType::float64 ? 8 : 1;
  const double steps = as_double(steps_of(problem, splits));
  const double sums = as_double(tiling.pixels * tiling.filters);
  const std::int64_t gathers = depth_of(problem) * (tiling.pixels + tiling.filters);
  const double gathered = steps * as_double(gathers);
  return {.groups = splits * problem.groups * ceil_div(problem.pixels(), tiling.pixels) *
                    ceil_div(problem.filters, tiling.filters),
          .operations = (steps * as_double(depth_of(problem)) * sums * per_product) +
                        ((gathered + sums) * kOperationsPerGather),
          .bytes = (gathered + sums) * static_cast<double>(problem.sum_bytes()),
          .round_trips = 1 + steps,
          .footprint = problem.image_bytes(),
          .threads = kThreads,
          .registers_per_thread = 64,
          .shared_bytes = static_cast<std::size_t>(gathers) * problem.sum_bytes()};
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  for (const Tiling& tiling : kTilings) {
    // Should the driver unroll no loop.
    const std::int64_t iterations =
        (depth_of(problem) * (tiling.own_filters() + 1) * (tiling.own_pixels + 2)) + 16;
    for (std::int64_t splits = 1; splits <= ceil_div(problem.terms(), linalg::kBlockTerms) &&
                                  split_k(problem, splits).fits(device);
         splits *= 2) {
      if (steps_of(problem, splits) > device.max_loop_iterations / 2 / iterations) continue;
      plan::Configuration configuration{{{"pixels", tiling.pixels}, {"filters", tiling.filters}}};
      if (splits > 1) configuration.parameters.push_back({"splits", splits});
      estimates.push_back(
          {std::move(configuration),
           split_k(problem, splits)
               .predict_seconds(workload(problem, tiling, splits), device.machine)});
    }
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  if (!configurations(problem, device).empty()) return {};
  return fmt::format("a sum of {} terms is a longer loop than this driver runs", problem.terms());
}

// Its scalars begin with the given ones, and end with the epilogue's.
template <class... Numbers>
std::vector<double> with_epilogue(const Problem& p, std::int64_t biases, Numbers... numbers) {
  std::vector scalars{static_cast<double>(numbers)..., as_double(biases)};
  for (const plan::Slot slot : {kResidual, kOperand, kOutput}) {
    scalars.insert(scalars.end(),
                   {as_double(p.slice(slot).offset),
                    as_double(p.slice(slot).pitch_for(biases / p.shuffle.phases()))});
  }
  scalars.insert(scalars.end(), {p.bias_dtype ? 1.0 : 0.0, p.has_residual ? 1.0 : 0.0,
                                 static_cast<double>(p.activation.kind), p.float64_slope()});
  return scalars;
}

// The modules that say what a model has fused into the layer.
std::string fusion_of(const Problem& p) {
  static const builtin::ChainFunction kNoTail({}, {std::size_t{0}}, Tail::kArity);
  const auto& [y, x] = p.shuffle;
  return fmt::format(
      "{}module fusion\ninteger, parameter :: block_down = {}, block_across = {}, crop_top = {}, "
      "crop_bottom = {}, crop_left = {}, crop_right = {}, vectors = {}\n"
      "logical, parameter :: has_tail = .{}., has_operand = .{}.\nend module\n",
      (p.tail.function ? *p.tail.function : kNoTail).fortran(), y.block, x.block, y.before, y.after,
      x.before, x.after, p.tail.vectors, p.tail.function != nullptr, p.tail.has_operand);
}

builtin::Operand operand_of(const Problem& p) {
  return {p.tail.has_operand ? kOperand : plan::kAbsent};
}

builtin::Definition definition_of(const Problem& problem, std::string_view kernel) {
  const hal::Shader& activations =
      problem.dtype == DType::float64 ? shaders::float64_activations : shaders::float32_activations;
  builtin::Definition definition{
      .source = fmt::format("{}{}{}{}{}", shaders::functions.text, activations.text,
                            fusion_of(problem), shaders::portable_epilogue.text, kernel),
      .fixed = {{"activation", static_cast<int>(problem.activation.kind)}}};
  for (const char* const array : {"x", "residual", "operand", "y"})
    definition.store_as(array, problem.dtype);
  definition.store_as("w", problem.weight_dtype);
  definition.store_as("bias", problem.bias_dtype.value_or(DType::float32));
  return definition;
}

// With several splits, its outputs are their bare sums.
plan::Step multiply(Problem p, const Addressing& at, const Tiling& tiling, std::int64_t splits,
                    const hal::Capabilities& device, builtin::Frame& frame) {
  if (splits > 1) {
    p.bias_dtype.reset();
    p.has_residual = false;
    p.activation = {};
    p.output_slice = {};
    p.shuffle = {};
    p.tail = {};
  }
  builtin::Definition definition = definition_of(
      p, fmt::format("module tiling\ninteger, parameter :: threads = {}, depth = {}, "
                     "block_terms = {}, tile_pixels = {}, tile_filters = {}, own_pixels = {}, "
                     "own_filters = {}\nend module\n{}",
                     kThreads, depth_of(p), linalg::kBlockTerms, tiling.pixels, tiling.filters,
                     tiling.own_pixels, tiling.own_filters(), shaders::portable_conv.text));
  if (splits > 1) definition.packed.erase("y");
  const ImageAxes& in = at.input;
  const ImageAxes& out = at.output;
  const builtin::Operand arrays[] = {{kInput},      {kWeights},
                                     {kBias},       {kResidual},
                                     operand_of(p), {splits > 1 ? plan::kScratch : kOutput}};
  return portable_kernel(definition, device)
      .bind(frame,
            with_epilogue(p, at.biases, p.pixels(), p.groups, p.channels, p.filters, splits,     //
                          p.y.input, p.y.output, p.y.kernel, p.y.stride, p.y.dilation, p.y.pad,  //
                          p.x.input, p.x.output, p.x.kernel, p.x.stride, p.x.dilation, p.x.pad,  //
                          in.batch, in.channels, in.height, in.width,                            //
                          out.batch, out.channels, out.height, out.width,                        //
                          at.filter_stride, at.term_stride, at.inner_groups,                     //
                          at.input_groups[0], at.input_groups[1], at.weight_groups[0],
                          at.weight_groups[1],  //
                          at.output_groups[0], at.output_groups[1], p.input_slice.offset, at.scale),
            arrays);
}

plan::Recipe recipe(const Problem& p, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const ImageAxes in = p.places(kInput).strides;
  const ImageAxes out = p.output().strides(p.output_layout);
  return portable_recipe(p,
                         {.input_groups = {p.channels * in.channels, 0},
                          .weight_groups = {p.weight_index(p.filters, 0), 0},
                          .output_groups = {p.filters * out.channels, 0},
                          .input = in,
                          .output = out,
                          .filter_stride = p.weight_index(1, 0),
                          .term_stride = p.weight_index(0, 1),
                          .biases = p.groups * p.filters},
                         configuration, device);
}

}  // namespace

// Making a kernel takes milliseconds, and a new size must not. An algorithm has no state, so the
// kernels are kept here, for all devices whose limits shape them alike.
const builtin::Kernel& portable_kernel(const builtin::Definition& definition,
                                       const hal::Capabilities& device) {
  struct Kernels {
    explicit Kernels(hal::Capabilities given) : device(std::move(given)) {}

    hal::Capabilities device;
    builtin::Library library{device};
  };
  static std::mutex mutex;
  static std::map<std::pair<std::int64_t, int>, Kernels> kept;
  const std::scoped_lock lock(mutex);
  return kept.try_emplace({device.max_loop_iterations, device.machine.cores}, device)
      .first->second.library.kernel(definition);
}

plan::Recipe portable_recipe(const Problem& p, const Addressing& addressing,
                             const plan::Configuration& configuration,
                             const hal::Capabilities& device) {
  const Tiling& tiling = *std::ranges::find(kTilings, configuration["filters"], &Tiling::filters);
  const std::int64_t splits = configuration.value_or("splits", 1);
  builtin::Frame frame(plan::Sizes::parameters);
  plan::Recipe recipe{.run = {multiply(p, addressing, tiling, splits, device, frame)},
                      .scratch_bytes = {split_k(p, splits).scratch_bytes()}};
  recipe.run[0].predicted_seconds =
      plan::predict_seconds(workload(p, tiling, splits), device.machine);
  if (splits > 1) {
    const builtin::Operand arrays[] = {
        {plan::kScratch}, {kBias}, {kResidual}, operand_of(p), {kOutput}};
    const builtin::Definition definition = definition_of(p, shaders::portable_sum_splits.text);
    const builtin::Kernel& sum = portable_kernel(definition, device);
    plan::Step& adding = recipe.run.emplace_back(
        sum.bind(frame,
                 with_epilogue(p, addressing.biases, p.outputs(), splits,
                               addressing.output.channels, p.y.output, p.x.output),
                 arrays));
    adding.predicted_seconds = split_k(p, splits).adding_seconds(device.machine);
  }
  std::move(frame).finish(recipe);
  return recipe;
}

Algorithm portable_implicit_gemm(hal::Code code) {
  return {"implicit-gemm", code, refusal, configurations, recipe, {"filters"}};
}

}  // namespace sporkle::conv
