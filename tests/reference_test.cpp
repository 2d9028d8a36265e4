// Every other test trusts the check, so these show that it accepts what was worked out by hand, and
// that it can fail. tests/cli compares with NumPy as well.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ops/builtin/chain_function.hpp"
#include "ops/conv/reference.hpp"
#include "support/arrays.hpp"

namespace sporkle::testing {
namespace {

class Reference : public ::testing::Test {
 protected:
  [[nodiscard]] Check check(const std::vector<float>& output) const {
    const Conv2d conv(Device("cpu"), ArrayView(weights_, {1, 1, 2, 2}), ArrayView(bias_, {1}),
                      {.padding = {0, 1, 0, 0}});
    return conv.check(ArrayView(output, {1, 1, 1, 3}), ArrayView(input_, {1, 1, 2, 3}));
  }

  std::vector<float> input_{1, 2, 3, 4, 5, 6};
  std::vector<float> weights_{1, 10, 100, 1000};
  std::vector<float> bias_{0.5};
};

TEST_F(Reference, IsACrossCorrelation) {
  const Check result = check({4010.5, 5421.5, 6532.5});
  EXPECT_EQ(result.error, 0);
  EXPECT_EQ(result.tolerance, 5e-6);
  EXPECT_TRUE(result.passed());
}

TEST_F(Reference, MeasuresTheRelativeError) {
  const Check result = check({4010.5, 5421.5, 6533.5});
  EXPECT_NEAR(result.error, 1 / std::hypot(4010.5, 5421.5, 6532.5), 1e-12);
  EXPECT_FALSE(result.passed());
}

TEST_F(Reference, IsNoLooserAfterATailThatShrinksTheSums) {
  using Input = builtin::ChainFunction::Input;
  conv::Problem problem{.dtype = DType::float16};
  problem.tail.function = std::make_shared<builtin::ChainFunction>(
      builtin::Chain{{{"multiply", {{false, 0}, {false, 1}}}}},
      std::vector{Input(std::size_t{0}), Input(0x1p-11F)}, conv::Tail::kArity);
  const auto passes_with = [&](float output) {
    const Array one = filled({1, 1, 1, 1}, 1, DType::float16);
    const Array weight = filled({1, 1, 1, 1}, 1);
    const Array result = filled({1, 1, 1, 1}, output, DType::float16);
    std::vector<std::optional<ArrayView>> values(hal::baseline::kBuffers);
    values[conv::kInput] = one.view();
    values[conv::kWeights] = weight.view();
    values[conv::kOutput] = result.view();
    ThreadPool threads(1);
    return conv::check_against_reference(problem, values, threads).passed();
  };
  EXPECT_TRUE(passes_with(0x1p-11F));
  EXPECT_FALSE(passes_with(0));
}

TEST_F(Reference, DoesNotLetCancellationShrinkTheDenominator) {
  input_ = {3, 3, 3, 0, 0, 0};
  weights_ = {1, -1, 0, 0};
  bias_ = {0};
  EXPECT_NEAR(check({-3, 0, 1}).error, 1 / std::sqrt(5 * 9.0), 1e-12);
}

TEST_F(Reference, FailsAnOutputThatWasNeverWritten) {
  EXPECT_EQ(check({4010.5, kNan, 6532.5}).non_finite_mismatches, 1);
  EXPECT_EQ(check({kInfinity, 5421.5, 6532.5}).non_finite_mismatches, 1);
}

TEST_F(Reference, DemandsThatNanAndInfinityArrive) {
  input_[2] = kNan;
  EXPECT_TRUE(passes(check({4010.5, 5421.5, kNan})));
  EXPECT_EQ(check({4010.5, 5421.5, kNan}).non_finite_outputs, 1);
  EXPECT_FALSE(passes(check({4010.5, 5421.5, 0})));
  input_[2] = kInfinity;
  EXPECT_TRUE(passes(check({4010.5, 5421.5, kInfinity})));
  EXPECT_FALSE(passes(check({4010.5, 5421.5, -kInfinity})));
}

TEST(ReferenceWithRelu, LetsOnlyAnInfiniteSumTurnIntoNan) {
  const Conv2d conv(Device("cpu"), filled({1, 1, 1, 1}, 1), {},
                    {.activation = {Activation::Kind::relu}});
  const Shape shape{1, 1, 1, 1};
  EXPECT_TRUE(passes(conv.check(filled(shape, kNan), filled(shape, -kInfinity))));
  EXPECT_FALSE(passes(conv.check(filled(shape, kNan), filled(shape, -1))));
}

TEST(ReferenceOfALargeImage, CountsEveryOutputOnce) {
  const Conv2d conv(Device("cpu"), filled({3, 1, 1, 1}, 1), {}, {.groups = 3});
  const Shape shape{1, 3, 101, 103};
  EXPECT_EQ(conv.check(filled(shape, kNan), filled(shape, 1)).non_finite_mismatches, 3 * 101 * 103);
}

}  // namespace
}  // namespace sporkle::testing
