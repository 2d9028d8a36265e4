#include <gtest/gtest.h>

#include "support/arrays.hpp"

namespace sporkle::testing {
namespace {

auto shape_of(const Shape& input, const Shape& weights, const Conv2dOptions& options = {}) {
  return [=] { return conv2d_output_shape(input, weights, options); };
}

TEST(ConvValidation, RefusesAKernelWiderThanTheInput) {
  EXPECT_THAT(shape_of({1, 1, 4, 4}, {1, 1, 3, 3}, {.stride = 2, .dilation = 2}),
              throws("conv2d: the kernel must fit in the padded input; got a height of 5 for the "
                     "kernel (3 with dilation 2) and 4 for the input"));
}

TEST(ConvValidation, GivesTheRuleAndTheValues) {
  const Shape x{1, 6, 8, 8};
  const Shape w{4, 6, 3, 3};
  EXPECT_THAT(shape_of({8, 8}, w), throws("four axes (nchw), or three and no batch; got [8, 8]"));
  EXPECT_THAT(shape_of(x, {6, 3, 3}),
              throws("[K, C/groups, R, S], none of them empty; got [6, 3, 3]"));
  EXPECT_THAT(shape_of(x, {0, 6, 3, 3}), throws("none of them empty; got [0, 6, 3, 3]"));
  EXPECT_THAT(shape_of({1, 6, 0, 8}, w, {.padding = 2}),
              throws("only the input's batch may be empty"));
  EXPECT_THAT(
      shape_of(x, w, {.layout = Layout::nhwc}),
      throws("need an input of 6 channels; got 8 in [1, 6, 8, 8] (as nhwc); is its layout nchw?"));
  EXPECT_THAT(shape_of(x, {4, 2, 3, 3}, {.groups = 3}),
              throws("got 3 groups and weights [4, 2, 3, 3]"));
  EXPECT_THAT(shape_of(x, w, {.groups = 0}), throws("groups must be from 1 to 2147483647; got 0"));
  EXPECT_THAT(shape_of(x, w, {.stride = {1, 0}}),
              throws("stride must be from 1 to 2147483647; got 1,0"));
  EXPECT_THAT(shape_of(x, w, {.dilation = -1}), throws("dilation must be from 1"));
  EXPECT_THAT(shape_of(x, w, {.padding = {0, 0, -1, 0}}), throws("got 0,0,-1,0"));
  EXPECT_THAT([&] { Conv2d(Device("cpu"), filled(w, 1), filled({6}, 1)); },
              throws("one value per output channel, so the shape [4]; got [6]"));
}

TEST(ConvValidation, ChecksSizesIn64Bits) {
  constexpr std::int64_t kMost = 2147483647;
  const Shape one{1, 1, 1, 1};
  EXPECT_EQ(shape_of({1, 1, 65536, 65536}, {2, 1, 1, 1})(), (Shape{1, 2, 65536, 65536}));
  EXPECT_THAT(shape_of(one, one, {.padding = kMost}), throws("padded height may not exceed"));
  EXPECT_THAT(shape_of(one, one, {.padding = 1 << 29}), throws("output may have at most 2^48"));
  EXPECT_THAT(shape_of(one, {1, 1, kMost, 1}, {.padding = Padding::same(), .dilation = kMost}),
              throws("padded height may not exceed"));
  EXPECT_THAT(shape_of({kMost, 1, kMost, kMost}, one), throws("input may have at most 2^48"));
}

TEST(ConvValidation, SamePaddingPutsTheOddZeroLast) {
  const std::vector<float> input{1, 2, 3};
  const std::vector<float> weights{1, 10};
  EXPECT_THAT(floats(conv2d(Device("cpu"), ArrayView(input, {1, 1, 1, 3}),
                            ArrayView(weights, {1, 1, 1, 2}), {}, {.padding = Padding::same()})),
              ::testing::ElementsAre(21, 32, 3));
}

}  // namespace
}  // namespace sporkle::testing
