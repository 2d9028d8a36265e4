// For float64 on a GPU, and for a device that takes only the kernel language.
#include "ops/conv/algorithms.hpp"
#include "ops/conv/portable/portable_conv.hpp"
#include "ops/matmul/algorithms.hpp"
#include "ops/matmul/as_convolution.hpp"

namespace sporkle::matmul {
namespace {

std::string portable_refusal(const Problem& problem, const hal::Capabilities& device) {
  return conv::portable_implicit_gemm(device.code).refusal(as_convolution(problem), device);
}

std::vector<plan::Estimate> portable_configurations(const Problem& problem,
                                                    const hal::Capabilities& device) {
  return conv::portable_implicit_gemm(device.code).configurations(as_convolution(problem), device);
}

plan::Recipe portable_recipe(const Problem& p, const plan::Configuration& configuration,
                             const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const Strides output = p.output();
  return conv::portable_recipe(as_convolution(p),
                               {.inner_groups = p.batch[1],
                                .input_groups = p.a.batch,
                                .weight_groups = p.b.batch,
                                .output_groups = output.batch,
                                .input = {.channels = p.a.column(), .width = p.a.row()},
                                .output = {.channels = 1, .width = output.row()},
                                .filter_stride = p.b.column(),
                                .term_stride = p.b.row(),
                                .biases = p.n,
                                .scale = p.scale},
                               configuration, device);
}

}  // namespace

Algorithm portable_tiled(hal::Code code) {
  return {"tiled", code, portable_refusal, portable_configurations, portable_recipe, {"filters"}};
}

}  // namespace sporkle::matmul
