// How plans live within a device's limits, with the limits lowered so that small problems meet
// them.
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "schedule/backends.hpp"
#include "schedule/registry.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "tune/trial.hpp"

namespace sporkle::testing {
namespace {

class Limits : public ::testing::TestWithParam<TestDevice> {
 protected:
  // Runs every algorithm that applies, and calls `inspect` with its commands.
  template <class Inspect>
  void expect_right(Inspect inspect) {
    hal::Runtime runtime(adapter_);
    tuning::Trial trial(runtime, operation_, threads_);
    for (const plan::Proposal& proposal : operation_.proposals(runtime.capabilities())) {
      if (proposal.candidates.empty()) continue;
      SCOPED_TRACE(proposal.algorithm);
      const auto plan = trial.plan(proposal.candidates.front());
      trial.poison_output();
      plan->submit(trial.operands());
      EXPECT_TRUE(passes(trial.check()));

      hal::CommandList commands = runtime.command_list();
      plan->record(commands, trial.operands());
      inspect(commands.submissions());
    }
  }

  hal::Options options_{.threads = 2};
  schedule::Registry registry_{schedule::all_backends(options_), options_};
  hal::Adapter adapter_ = registry_.find(GetParam().name);
  ThreadPool threads_{2};
  conv::Operation operation_{
      conv::validate_layer({.input = {9, 8, 40, 40}, .weights = {16, 8, 3, 3}})};
};
SPORKLE_ON_EVERY_DEVICE(Limits);

TEST_P(Limits, NoLaunchHasMoreWorkgroupsThanTheDeviceAllows) {
  adapter_.capabilities.max_groups = 3;
  expect_right([](auto submissions) {
    EXPECT_GT(submissions.front().size(), 1);
    for (const hal::Command& command : submissions.front()) {
      EXPECT_LE(std::get<hal::Launch>(command).groups, 3);
    }
  });
}

TEST_P(Limits, ALongJobIsCutIntoShortSubmissions) {
  adapter_.capabilities.machine.cores = 2;
  adapter_.capabilities.max_submission_seconds = 1e-6;
  expect_right([](auto submissions) { EXPECT_GT(submissions.size(), 3); });
}

TEST(CpuScratch, IsTilesHoweverLargeTheImage) {
  const Device cpu("cpu");
  const hal::Runtime& runtime = detail::runtime_of(cpu);
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    const conv::Operation operation(conv::validate_layer(
        {.input = {1, 256, 512, 512}, .weights = {256, 256, 3, 3}, .options = {.layout = layout}}));
    const plan::Recipe recipe = operation.recipe(
        detail::Access::state(cpu).tuner.choose(operation, "").candidate, runtime.capabilities());
    EXPECT_THAT(recipe.scratch_bytes, ::testing::Each(0));
    EXPECT_LE(std::get<hal::NativeSource>(recipe.run.front().source)->scratch_bytes(),
              runtime.capabilities().machine.private_bytes);
  }
}

}  // namespace
}  // namespace sporkle::testing
