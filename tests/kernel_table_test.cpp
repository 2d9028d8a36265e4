// One layer at many sizes.
#include "tune/kernel_table.hpp"

#include <set>

#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/guards.hpp"
#include "support/temporary_folder.hpp"

namespace sporkle::testing {
namespace {

using plan::Sizes;

conv::Problem layer_at(std::int64_t height, std::int64_t width, std::int64_t channels = 24,
                       std::int64_t side = 3) {
  return conv::validate_layer({.input = {1, channels, height, width},
                               .weights = {channels, channels, side, side},
                               .options = {.padding = side / 2, .layout = Layout::nhwc},
                               .bias = true});
}

class ManySizes : public DeviceTest {
 protected:
  // Calls `run` with 200 sizes, and expects only the first few to compile or to pack.
  template <class Run>
  void expect_no_growth(const Run& run, bool packs_at_each_call = false) {
    for (const std::int64_t size : {40, 41, 43}) run(size);
    const auto compiled = runtime_.shaders_compiled();
    const auto packed = runtime_.weights_packed();
    for (std::int64_t size = 1; size <= 200; ++size) run(size);
    EXPECT_EQ(runtime_.shaders_compiled(), compiled);
    EXPECT_TRUE(packs_at_each_call || runtime_.weights_packed() == packed);
  }

  tuning::Tuner& tuner_ = detail::Access::state(device_).tuner;
};
SPORKLE_ON_EVERY_DEVICE(ManySizes);

// With weights and inputs of one, an output counts its taps that lie inside the image.
TEST_P(ManySizes, AConvolutionCompilesAndPacksNothingMore) {
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    const Conv2d conv(device_, filled({16, 16, 3, 3}, 1), {}, {.padding = 1, .layout = layout});
    expect_no_growth([&](std::int64_t size) {
      const ImageAxes image{1 + (size % 2), 16, 1 + (size % 7), size};
      double total = 0;
      for (const float value : floats(conv(filled(image.in_order(layout), 1)))) total += value;
      EXPECT_EQ(total, image.batch * 16 * 16 * ((3 * image.height) - 2) * ((3 * size) - 2));
    });
  }
}

// All three extents vary in a small product, and only M in a large one.
TEST_P(ManySizes, AProductCompilesNothingMore) {
  const auto expect_sums = [&](const Shape& a, const Shape& b) {
    EXPECT_THAT(floats(gemm(device_, filled(a, 1), filled(b, 2))), ::testing::Each(2 * a.back()));
  };
  expect_no_growth([&](std::int64_t size) {
    expect_sums({1 + (size % 3), size, 201 - size}, {1 + (size % 3), 201 - size, 1 + (size / 2)});
  });
  const Array b = filled({128, 128}, 2);
  expect_no_growth(
      [&](std::int64_t size) {
        const Array sums = gemm(device_, filled({1024 + size, 128}, 1), b);
        EXPECT_EQ(sums.values<float>().back(), 256);
      },
      /*packs_at_each_call=*/true);
}

TEST_P(ManySizes, EverySizeIsRightAndSpecialisingKeepsItsConfiguration) {
  tuning::KernelTable table(tuner_, "");
  table.bind(conv::Operation(layer_at(9, 30)), Sizes::constants);
  std::set<std::string> packings;
  for (const std::int64_t width : {33, 1, 47, 35, 130}) {
    const conv::Operation operation(layer_at(1 + (width % 11), width));
    const auto entry = table.bind(operation, Sizes::parameters);
    packings.insert(entry.recipe.packing);
    EXPECT_TRUE(
        table.bind(operation, Sizes::constants).decision->candidate.is(entry.decision->candidate));
    tuning::Trial trial(runtime_, operation, threads_);
    EXPECT_TRUE(is_right_with_either_sizes(trial, entry.decision->candidate));
  }
  EXPECT_EQ(packings.size(), 1);
}

TEST_P(ManySizes, AFirstSizeGetsTheTunersOwnChoice) {
  tuning::KernelTable table(tuner_, "");
  for (const auto& problem : {layer_at(3, 3), layer_at(60, 60), layer_at(5, 5, 24, 1)}) {
    const conv::Operation operation(problem);
    EXPECT_TRUE(table.bind(operation, Sizes::constants)
                    .decision->candidate.is(tuner_.choose(operation, "").candidate));
  }
}

TEST_P(ManySizes, TheFirstSizeNeedsNoOtherShaderWhenItComesAmongLaterOnes) {
  tuning::KernelTable table(tuner_, "");
  const conv::Operation first(layer_at(9, 30));
  const std::vector<plan::Step> specialised = table.bind(first, Sizes::constants).recipe.run;
  const std::vector<plan::Step> again = table.bind(first, Sizes::parameters).recipe.run;
  EXPECT_TRUE(runtime_.capabilities().is_host ||
              std::ranges::equal(specialised, again, {}, &plan::Step::source, &plan::Step::source));
}

TEST_P(ManySizes, AQuickBindingIsTheUsualOneOnceKernelsAreSelected) {
  tuning::KernelTable table(tuner_, "");
  const conv::Operation later(layer_at(12, 17));
  table.bind(conv::Operation(layer_at(9, 30)), Sizes::constants);
  EXPECT_FALSE(table.bind_if_quick(later));
  table.bind(conv::Operation(layer_at(9, 31)), Sizes::parameters);
  const auto quick = table.bind_if_quick(later);
  if (!quick) FAIL() << "it was not quick";
  const auto usual = table.bind(later, Sizes::parameters);
  EXPECT_EQ(quick->decision, usual.decision);
  EXPECT_EQ(quick->recipe.run.front().groups, usual.recipe.run.front().groups);
  EXPECT_EQ(quick->recipe.run.front().parameters, usual.recipe.run.front().parameters);
}

TEST_P(ManySizes, AProblemThatDiffersOnlyInItsPaddingGetsItsOwnChoice) {
  tuning::KernelTable table(tuner_, "");
  conv::Problem problem = layer_at(9, 30);
  const auto padded = table.bind(conv::Operation(problem), Sizes::constants).decision;
  problem.x.pad = 0;
  problem.x.input += 2;
  EXPECT_NE(table.bind(conv::Operation(problem), Sizes::constants).decision, padded);
}

// By the cost model, over sizes that span a factor of 300.
TEST_P(ManySizes, AnExtremeFirstSizeDoesNotSlowTheRest) {
  hal::Capabilities unchecked = runtime_.capabilities();
  unchecked.only_compiles = true;  // Software would take minutes over the largest.
  runtime_.amend(runtime_.info(), unchecked);
  for (const std::int64_t side : {1, 3}) {
    for (const std::int64_t first : {1, 400}) {
      tuning::KernelTable table(tuner_, "");
      table.bind(conv::Operation(layer_at(first, first, 128, side)), Sizes::constants);
      double slowdown = 0;
      const std::vector<std::int64_t> extents{28, 7, 11, 17, 40, 66, 120};
      for (const std::int64_t extent : extents) {
        const conv::Operation operation(layer_at(extent, extent, 128, side));
        const double own = tuner_.choose(operation, "").candidate.predicted_seconds;
        for (const plan::Step& step : table.bind(operation, Sizes::parameters).recipe.run)
          slowdown += step.predicted_seconds / own;
      }
      EXPECT_LT(slowdown / as_double(std::ssize(extents)), 1.15) << side << " after " << first;
    }
  }
}

TEST(TunedSizes, AResultServesItsOwnSizeAndItsBucketInALaterProcess) {
  const TemporaryFolder folder;
  const auto open = [&] {
    return Context({.threads = 1, .cache_dir = folder.path()}).device("cpu");
  };
  const conv::Operation tuned(layer_at(20, 30));
  const Device earlier = open();
  const TuneResult result =
      detail::Access::state(earlier).tuner.tune(tuned, "", [](double done) { return done == 0; });

  const Device device = open();
  tuning::KernelTable table(detail::Access::state(device).tuner, "");
  const auto explain = [&](const conv::Problem& problem, Sizes sizes) {
    return table.bind(conv::Operation(problem), sizes).decision->explanation;
  };
  EXPECT_FALSE(explain(layer_at(40, 40), Sizes::constants).tuned);
  EXPECT_FALSE(explain(layer_at(20, 33), Sizes::parameters).tuned);
  const Explanation exact = explain(layer_at(20, 30), Sizes::parameters);
  EXPECT_TRUE(exact.tuned);
  EXPECT_EQ(exact.choice.configuration, result.choice.configuration);
  const Explanation near = explain(layer_at(22, 27), Sizes::parameters);
  EXPECT_TRUE(near.tuned);
  EXPECT_EQ(near.choice.algorithm, result.choice.algorithm);
  EXPECT_FALSE(explain(layer_at(20, 30, 32), Sizes::parameters).tuned);
}

}  // namespace
}  // namespace sporkle::testing
