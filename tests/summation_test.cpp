// Sums whose terms share a sign, and so whose rounding errors could pile up.
#include <algorithm>
#include <set>

#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "ops/matmul/as_convolution.hpp"
#include "ops/matmul/validate.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/guards.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;

class Summation : public DeviceTest {
 protected:
  // Each algorithm's first choice, and the one that splits its sums the least.
  void expect_right(const conv::Problem& problem, Values values, std::uint64_t seed = 0) {
    const conv::Operation operation(problem);
    tuning::Trial trial(runtime_, operation, threads_, operands_of(values, seed));
    int tried = 0;
    for (const plan::Proposal& proposal : operation.proposals(runtime_.capabilities())) {
      if (proposal.candidates.empty()) continue;
      const auto longest = std::ranges::min_element(proposal.candidates, {}, [](const auto& each) {
        return each.configuration.value_or("splits", 1) * each.configuration.value_or("slices", 1);
      });
      for (const plan::Candidate* const candidate :
           std::set{proposal.candidates.data(), &*longest}) {
        const Choice choice = candidate->describe();
        EXPECT_TRUE(passes(trial.check(*candidate)))
            << operation.key() << ": " << choice.algorithm << " " << choice.configuration;
        ++tried;
      }
    }
    EXPECT_GT(tried, 0) << operation.key();
  }

  // Equal terms are the worst, since each addition then rounds the same way. How far depends on the
  // value, so the CPU, which compiles nothing, tries many.
  void expect_right_on_flat_data(const BenchLayer& layer) {
    const std::uint64_t seeds = runtime_.capabilities().is_host ? 8 : 1;
    for (std::uint64_t seed = 0; seed < seeds; ++seed)
      expect_right(conv::validate_layer(layer), Values::flat, seed);
  }
};
SPORKLE_ON_EVERY_DEVICE(Summation);

TEST_P(Summation, ABoxBlurOfAFlatImageIsFlat) {
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    for (const std::int64_t side : {25, 101}) {
      expect_right_on_flat_data({.input = {1, 3, side + 3, side + 8},
                                 .weights = {3, 1, side, side},
                                 .options = {.groups = 3, .layout = layout}});
    }
  }
}

TEST_P(Summation, EqualTermsOverManyChannelsStayWithinTheContract) {
  for (const std::int64_t channels : {300, 5000}) {
    expect_right_on_flat_data({.input = {1, channels, 4, 5},
                               .weights = {9, channels, 3, 3},
                               .options = {.padding = 1},
                               .bias = true});
  }
  expect_right_on_flat_data({.input = {1, 8, 30, 30},  // Many taps of few channels.
                             .weights = {5, 8, 29, 29},
                             .options = {.padding = 1, .layout = Layout::nhwc}});
}

// For each way to total the blocks, with and without split-K.
TEST_P(Summation, SizeFreeKernelsAddInTheOrderOfSpecialisedOnes) {
  const hal::Capabilities& device = runtime_.capabilities();
  if (device.is_host) GTEST_SKIP() << "the CPU has one kernel for both";
  const conv::Operation operation(conv::validate_layer(
      {.input = {1, 1024, 3, 4}, .weights = {32, 1024, 3, 3}, .options = {.padding = 1}}));
  tuning::Trial trial(runtime_, operation, threads_, operands_of(Values::positive, 0));
  std::set<std::pair<std::int64_t, int>> tried;
  for (const plan::Proposal& proposal : operation.proposals(device)) {
    if (proposal.algorithm != "implicit-gemm") continue;
    for (const plan::Candidate& candidate :
         operation.relatives(proposal.candidates.at(0), device)) {
      const std::int64_t splits = candidate.configuration["splits"];
      const int second_sum = (splits > 1 ? 1 : 0) + (splits > 24 ? 1 : 0);
      if (tried.emplace(candidate.configuration["summation"], second_sum).second) {
        EXPECT_TRUE(is_right_with_either_sizes(trial, candidate));
      }
    }
  }
  EXPECT_GE(tried.size(), 2);
}

TEST_P(Summation, TheLooserContractsHoldOnLongSumsToo) {
  BenchLayer layer{.input = {1, 200000, 1, 2},
                   .weights = {2, 200000, 1, 1},
                   .options = {.precision = Precision::fast}};
  expect_right_on_flat_data(layer);
  layer.dtype = DType::float16;
  expect_right_on_flat_data(layer);
}

TEST_P(Summation, MillionsOfRandomPositiveTermsStayWithinTheContract) {
  const Shape shape{3000017, 2};
  expect_right(matmul::as_packed_product(
                   matmul::validate({{shape}, {shape}}, {.transpose_a = true}).problem),
               Values::positive);
}

TEST_P(Summation, ADotProductCountsPastTheIntegersOfFloat32) {
  constexpr std::int64_t kTerms = 20'000'000;
  const float one = 1;
  EXPECT_THAT(floats(gemm(device_, {&one, DType::float32, {1, kTerms}, {0, 0}},
                          {&one, DType::float32, {kTerms, 1}, {0, 0}})),
              ElementsAre(kTerms));
}

TEST_P(Summation, ALargeBiasDoesNotSwallowSmallTerms) {
  const Array sum = gemm(device_, filled({1, 150}, 1), filled({150, 1}, 0.5), filled({1}, 0x1p23));
  EXPECT_THAT(floats(sum), ElementsAre(0x1p23 + 75));
}

TEST_P(Summation, AnInfinityStaysOneInALongSum) {
  Array row = filled({1, 100000}, 1);
  row.values<float>()[7] = -kInfinity;
  EXPECT_THAT(floats(gemm(device_, row, filled({100000, 1}, 2))), ElementsAre(-kInfinity));
}

}  // namespace
}  // namespace sporkle::testing
