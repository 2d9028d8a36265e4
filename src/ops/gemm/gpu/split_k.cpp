#include "ops/gemm/gpu/split_k.hpp"

#include <utility>

#include "shaders/sum_splits.hpp"

namespace sporkle::linalg {
namespace {

plan::Workload summing(const SplitK& split) {
  const std::int64_t unit = split.has_quads ? 4 : 1;
  return streaming(split.outputs / unit, split.splits + 1,
                   static_cast<std::size_t>(unit) * split.sum_bytes);
}

}  // namespace

double SplitK::adding_seconds(const hal::Machine& machine) const {
  return splits > 1 ? plan::predict_seconds(summing(*this), machine) : 0;
}

double SplitK::predict_seconds(const plan::Workload& multiplying,
                               const hal::Machine& machine) const {
  return plan::predict_seconds(multiplying, machine) + adding_seconds(machine);
}

void SplitK::declare(Arguments& arguments) const {
  arguments.constants({{"SPLIT_K", flag(splits > 1)}});
  if (splits > 1) arguments.sizes({{"SIZE_SPLITS", splits}});
}

plan::Recipe SplitK::recipe(plan::Step multiply, const Epilogue& epilogue, plan::Sizes sizes,
                            const hal::Capabilities& device) const {
  plan::Recipe recipe{.scratch_bytes = {scratch_bytes()}};
  recipe.run.push_back(std::move(multiply));
  if (splits == 1) return recipe;

  Arguments sum(shaders::sum_splits, sizes);
  epilogue.declare(sum);
  epilogue.declare_image(sum);
  sum.constants({{"THREADS", kElementThreads}, {"OUTPUT_QUADS", flag(has_quads)}})
      .sizes({{"SIZE_OUTPUTS", outputs},
              {"SIZE_SPLITS", splits},
              {"SIZE_BIASES", epilogue.biases},
              {"SIZE_BIAS_STRIDE", epilogue.bias_stride}})
      .divisors({{"RECIPROCAL_BIASES", epilogue.biases},
                 {"RECIPROCAL_BIAS_STRIDE", epilogue.bias_stride}});
  recipe.run.push_back(sum.step(recipe.run.front().bindings, summing(*this), device));
  return recipe;
}

}  // namespace sporkle::linalg
