// Every algorithm for integer layers, against their reference.
#include <set>

#include "ops/conv/operation.hpp"
#include "support/devices.hpp"
#include "support/guards.hpp"
#include "tune/kernel_check.hpp"

namespace sporkle::testing {
namespace {

conv::Problem layer_of_codes(std::int64_t channels, std::int64_t filters, conv::Axis y,
                             conv::Axis x, const linalg::Requantisation& form,
                             bool has_residual = false) {
  for (conv::Axis* const axis : {&y, &x}) {
    const std::int64_t reach = ((axis->kernel - 1) * axis->dilation) + 1;
    axis->output = ((axis->input + (2 * axis->pad) - reach) / axis->stride) + 1;
  }
  return {.batch = 2,
          .channels = channels,
          .filters = filters,
          .y = y,
          .x = x,
          .input_layout = Layout::nhwc,
          .output_layout = Layout::nhwc,
          .dtype = DType::int8,
          .weight_dtype = DType::int8,
          .bias_dtype = DType::int32,
          .has_residual = has_residual,
          .integers = form};
}

// Between them they have each width of load, and each part of the epilogue.
std::vector<conv::Problem> layers_of_codes() {
  using enum DType;
  return {
      layer_of_codes(4, 20, {.input = 19, .kernel = 7, .stride = 2, .pad = 3},
                     {.input = 14, .kernel = 5, .stride = 2, .pad = 2},
                     {.output = int8, .padding = -14}),
      layer_of_codes(96, 72, {.input = 9, .kernel = 3, .pad = 1},
                     {.input = 19, .kernel = 3, .pad = 1},
                     {.input = uint8, .output = uint8, .padding = 201, .rounds_first = true}, true),
      layer_of_codes(24, 36, {.input = 7, .kernel = 2, .dilation = 3, .pad = 4},
                     {.input = 11, .kernel = 3, .dilation = 2, .pad = 1},
                     {.residual = uint8, .output = float32, .padding = 77}, true),
      layer_of_codes(2048, 44, {}, {.input = 7}, {.input = uint8}),
  };
}

using IntegerConv = DeviceTest;
SPORKLE_ON_EVERY_DEVICE(IntegerConv);

// A software GPU compiles so slowly that it takes one tile of each algorithm.
TEST_P(IntegerConv, EveryAlgorithmMatchesTheReference) {
  const hal::Capabilities& device = runtime_.capabilities();
  std::set<std::string_view> right;
  for (bool is_size_free = false; const conv::Problem& problem : layers_of_codes()) {
    const conv::Operation operation(problem);
    tuning::Trial trial(runtime_, operation, threads_);
    for (const plan::Proposal& proposal : operation.proposals(device)) {
      const std::size_t count = proposal.candidates.size();
      const std::size_t step = device.is_software() ? count : ceil_div<std::size_t>(count, 12);
      for (std::size_t index = 0; index < count; index += step) {
        EXPECT_TRUE(is_right_between_guards(
            trial, proposal.candidates[index],
            is_size_free ? plan::Sizes::parameters : plan::Sizes::constants))
            << operation.key();
        right.insert(proposal.algorithm);
      }
    }
    is_size_free = !is_size_free;
  }
  const bool has_units = device.matrix_units && device.matrix_units->int8_depth > 0;
  EXPECT_EQ(right.contains("matrix-gemm"), has_units);
  EXPECT_EQ(right.contains("matrix-window"), has_units);
  EXPECT_FALSE(right.empty());
}

TEST(IntegerConvCheck, FailsARecipeThatLeavesAWorkgroupOut) {
  const Device cpu("cpu");
  const tuning::Workbench& bench = detail::Access::state(cpu).tuner.bench();
  const hal::Capabilities& device = bench.runtime.capabilities();
  std::mutex turn;
  for (const conv::Problem& problem : layers_of_codes()) {
    const conv::Operation operation(problem);
    plan::Recipe recipe =
        operation.recipe(operation.proposals(device).at(0).candidates.at(0), device);
    EXPECT_TRUE(tuning::KernelCheck(operation, recipe).passes(bench, turn));
    --recipe.run.back().groups;
    EXPECT_FALSE(tuning::KernelCheck(operation, recipe).passes(bench, turn));
  }
}

}  // namespace
}  // namespace sporkle::testing
