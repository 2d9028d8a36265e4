// What convolutions on matrix units assume of a driver and of a device.
#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <set>

#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "support/devices.hpp"
#include "support/guards.hpp"
#include "tune/shortlist.hpp"
#include "tune/vetting.hpp"

namespace sporkle::testing {
namespace {

void set_constant(plan::Step& step, std::string_view name, std::int64_t value) {
  auto& constants = std::get<hal::GlslSource>(step.source).constants;
  std::vector list(constants.list().begin(), constants.list().end());
  const auto found = std::ranges::find(list, name, &hal::GlslSource::Constant::name);
  list.at(static_cast<std::size_t>(found - list.begin())).value = value;
  constants = hal::Constants(list);
}

// A convolution as it would be on a GPU with many cores, whose recipes `alter` may then change.
class AlteredConv : public conv::Operation {
 public:
  using Alter = std::function<void(plan::Recipe&)>;

  explicit AlteredConv(const conv::Problem& problem, Alter alter = {})
      : Operation(problem), alter_(std::move(alter)) {}

  [[nodiscard]] plan::Recipe recipe(const plan::Candidate& candidate,
                                    const hal::Capabilities& device,
                                    plan::Sizes sizes) const override {
    hal::Capabilities large = device;
    large.machine.cores = 128;
    plan::Recipe recipe = Operation::recipe(candidate, large, sizes);
    if (alter_) alter_(recipe);
    return recipe;
  }

 private:
  Alter alter_;
};

class MatrixUnits : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!runtime_.capabilities().matrix_units || !GetParam().disable.empty())
      GTEST_SKIP() << "it needs matrix units, and other features change nothing in it";
  }

  static conv::Problem deep_layer(DType dtype = DType::float16) {
    return conv::validate_layer({.input = {2, 512, 5, 4},
                                 .weights = {40, 512, 3, 2},
                                 .options = {.precision = Precision::fast},
                                 .dtype = dtype,
                                 .bias = true});
  }

  std::vector<plan::Candidate> tiles_of(const plan::Operation& operation,
                                        std::string_view algorithm = "matrix-gemm") {
    return tuning::ranked(operation.proposals(runtime_.capabilities()), algorithm, "conv2d", "it");
  }
};
SPORKLE_ON_EVERY_DEVICE(MatrixUnits);

// As on a GPU whose threads hold more than their share of a matrix.
TEST_P(MatrixUnits, WeightsNeedNotBeDealtOut) {
  for (const DType dtype : {DType::float16, DType::float32}) {
    if (dtype == DType::float32 && !runtime_.capabilities().matrix_units.value().bfloat16) continue;
    const AlteredConv operation(deep_layer(dtype), [](plan::Recipe& recipe) {
      set_constant(recipe.pack.front(), "MAY_DEAL", 0);
      set_constant(recipe.run.front(), "MAY_DEAL", 0);
    });
    tuning::Trial trial(runtime_, operation, threads_);
    std::set<std::array<std::int64_t, 3>> tried;
    for (const plan::Candidate& candidate : tiles_of(operation)) {
      const plan::Configuration& tile = candidate.configuration;
      const std::array kind{std::min<std::int64_t>(tile.value_or("slices", 1), 2), tile["stages"],
                            tile.value_or("weight_stages", 1)};
      if (!tried.insert(kind).second) continue;
      EXPECT_TRUE(is_right_between_guards(trial, candidate));
    }
    EXPECT_TRUE(is_right_between_guards(trial, tiles_of(operation, "matrix-window").front()));
  }
}

// As on a driver that gave the two shaders different elements of a matrix.
TEST_P(MatrixUnits, AKernelIsSetAsideIfItsWeightsArePackedInAnotherOrder) {
  const tuning::Workbench bench{.runtime = runtime_,
                                .threads = std::make_shared<ThreadPool>(1),
                                .cache = std::make_shared<hal::DiskCache>(),
                                .warn = [](const auto& /*warning*/) {}};
  const AlteredConv sound(deep_layer());
  const AlteredConv permuted(deep_layer(), [](plan::Recipe& recipe) {
    set_constant(recipe.pack.front(), "WEIGHTS_TRANSPOSED", 1);
  });
  for (const char* algorithm : {"matrix-gemm", "matrix-window"}) {
    const plan::Candidate best = tiles_of(sound, algorithm).front();
    tuning::Vetting vetting(bench);
    EXPECT_EQ(vetting.fault({sound, best}), "") << algorithm;
    EXPECT_NE(vetting.fault({permuted, best}), "") << algorithm;
  }
}

// The size-free form takes two launches.
TEST_P(MatrixUnits, SplitKInOneLaunchGivesTheBitsOfTwoOnEveryRun) {
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    conv::Problem problem = deep_layer();
    problem.input_layout = problem.output_layout = layout;
    problem.has_residual = true;
    const AlteredConv operation(problem);
    const std::vector<plan::Candidate> tiles = tiles_of(operation);
    const auto split = std::ranges::find_if(tiles, [&](const plan::Candidate& each) {
      return each.configuration["splits"] > 2 && each.configuration["filters"] < problem.filters &&
             operation.recipe(each, runtime_.capabilities(), plan::Sizes::constants).run.size() ==
                 1;
    });
    ASSERT_NE(split, tiles.end());
    tuning::Trial trial(runtime_, operation, threads_);
    EXPECT_TRUE(is_right_with_either_sizes(trial, *split));

    const auto plan = trial.plan(*split);
    plan->submit(trial.operands());
    const std::vector<std::uint8_t> first = output_bytes(trial);
    EXPECT_TRUE(trial.check().passed());
    for (int run = 0; run < 3; ++run) {
      trial.poison_output();
      plan->submit(trial.operands());
      EXPECT_EQ(output_bytes(trial), first);
    }
  }
}

}  // namespace
}  // namespace sporkle::testing
