// Binds the two kernels in the kernel language, which are all that AMD's rings have, and other
// GPUs' fallback.
#include "ops/builtin/steps.hpp"
#include "ops/conv/integer/integer.hpp"
#include "ops/conv/portable/portable_conv.hpp"
#include "ops/gemm/gpu/arguments.hpp"
#include "shaders/code_sums.hpp"
#include "shaders/functions.hpp"
#include "shaders/requantise_sums.hpp"

namespace sporkle::conv {
namespace {

constexpr std::int64_t kWordCodes = linalg::Requantisation::kGrain;

double predict_portable(const Problem& problem, const hal::Machine& machine) {
  constexpr double kOperationsPerProduct = 4;
  plan::Workload workload =
      linalg::streaming(problem.outputs() / kWordCodes, 5 * problem.terms() / kWordCodes);
  workload.operations =
      as_double(workload.threads * kWordCodes * problem.terms()) * kOperationsPerProduct;
  workload.footprint = problem.image_bytes();
  return plan::predict_seconds(workload, machine);
}

std::string portable_refusal(const Problem& problem, const hal::Capabilities& device) {
  constexpr std::int64_t kLoopsPerTerm = 8;
  if (problem.terms() > device.max_loop_iterations / kLoopsPerTerm)
    return "its sums are a longer loop than this driver runs";
  return lacks_whole_words(problem, device);
}

std::vector<plan::Estimate> portable_configurations(const Problem& problem,
                                                    const hal::Capabilities& device) {
  return {{{}, predict_portable(problem, device.machine)}};
}

plan::Recipe portable_integer_recipe(const Problem& p, const plan::Configuration& /*chosen*/,
                                     const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const linalg::Requantisation& form = engaged(p.integers);
  const bool gives_sums = form.output == DType::int32;
  const std::int64_t quads = p.filters / kWordCodes;
  builtin::Frame frame(plan::Sizes::parameters);
  plan::Recipe recipe;
  const auto add = [&](const hal::Shader& source, std::span<const double> scalars,
                       std::initializer_list<builtin::Operand> arrays) {
    const builtin::Definition definition{fmt::format("{}{}", shaders::functions.text, source.text)};
    recipe.run.push_back(portable_kernel(definition, device).bind(frame, scalars, arrays));
  };
  add(shaders::code_sums,
      builtin::scalars_of(p.batch, p.channels / kWordCodes, quads,  //
                          p.y.input, p.y.output, p.y.kernel, p.y.stride, p.y.dilation, p.y.pad,
                          p.x.input, p.x.output, p.x.kernel, p.x.stride, p.x.dilation, p.x.pad,
                          form.padding_word(), form.input == DType::int8),
      {{kInput}, {kWeights}, {kBias}, {gives_sums ? kOutput : plan::kScratch}});
  recipe.run[0].predicted_seconds = predict_portable(p, device.machine);
  if (!gives_sums) {
    recipe.scratch_bytes[0] = static_cast<std::size_t>(p.outputs()) * sizeof(std::int32_t);
    // The sums also stand in for the arrays that it leaves alone.
    add(shaders::requantise_sums,
        builtin::scalars_of(quads, p.pixels(), p.has_residual, form.residual == DType::int8,
                            form.rounds_first, form.gives_codes()),
        {{plan::kScratch},
         {kBias},
         {p.has_residual ? kResidual : plan::kScratch},
         {kOperand},
         {form.gives_codes() ? kOutput : plan::kScratch},
         {form.gives_codes() ? plan::kScratch : kOutput}});
  }
  std::move(frame).finish(recipe);
  return recipe;
}

}  // namespace

Algorithm portable_integer_conv(hal::Code code) {
  return {kPortableIntegers, code, portable_refusal, portable_configurations,
          portable_integer_recipe};
}

}  // namespace sporkle::conv
