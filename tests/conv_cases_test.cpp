// Kinds of input that have broken other libraries, through the public API, on every algorithm.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/shape.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

using ::testing::Each;

class ConvCase : public DeviceTest {
 protected:
  // Calls `test` with the convolution on each algorithm that applies to `input`.
  template <class Test>
  void for_each_algorithm(const ArrayView& input, const ArrayView& weights, Conv2dOptions options,
                          Test test) const {
    const Explanation explanation =
        Conv2d(device_, weights, {}, options).explain(input.shape(), input.dtype());
    ASSERT_FALSE(explanation.alternatives.empty());
    for (const auto& alternative : explanation.alternatives) {
      if (!alternative.refusal.empty()) continue;
      SCOPED_TRACE(alternative.choice.algorithm);
      options.algorithm = alternative.choice.algorithm;
      test(Conv2d(device_, weights, {}, options));
    }
  }

  // Into an output that was filled with NaN.
  [[nodiscard]] Array run(const Conv2d& conv, const ArrayView& input) const {
    Tensor output = device_.tensor(filled(conv.output_shape(input.shape()), kNan, input.dtype()));
    conv.run_into(output, device_.tensor(input));
    return output.read();
  }

  void expect_right(const Shape& x, const Shape& w, const Conv2dOptions& options,
                    const Shape& expected) const {
    const Array input = random_array(x, 1);
    for_each_algorithm(input, random_array(w, 2), options, [&](const Conv2d& conv) {
      const Array output = run(conv, input);
      EXPECT_EQ(output.shape(), expected);
      EXPECT_TRUE(passes(conv.check(output, input)));
    });
  }
};
SPORKLE_ON_EVERY_DEVICE(ConvCase);

TEST_P(ConvCase, UnevenPaddingEqualsConvolvingAPaddedCopy) {
  const Array input = random_array({2, 3, 10, 10}, 1);
  const Array weights = random_array({2, 3, 2, 2}, 2);
  Array padded = filled({2, 3, 11, 10}, 0);
  for (std::size_t i = 0; i < 600; ++i) {
    padded.values<float>()[(i / 100 * 110) + (i % 100)] = input.values<float>()[i];
  }
  for_each_algorithm(input, weights, {.padding = {0, 0, 1, 0}}, [&](const Conv2d& conv) {
    const Array output = run(conv, input);
    EXPECT_EQ(output.shape(), (Shape{2, 2, 10, 9}));
    EXPECT_TRUE(passes(Conv2d(device_, weights).check(output, padded)));
  });
}

TEST_P(ConvCase, SamePaddingWithDilation) {
  expect_right({1, 3, 22, 27}, {4, 3, 3, 3}, {.padding = Padding::same(), .dilation = 2},
               {1, 4, 22, 27});
}

TEST_P(ConvCase, DilatedDepthwiseWritesEveryElement) {
  expect_right({1, 4, 5, 5}, {4, 1, 3, 3}, {.padding = 2, .dilation = 2, .groups = 4},
               {1, 4, 5, 5});
}

TEST_P(ConvCase, TileRemainders) {
  expect_right({1, 20, 14, 14}, {42, 20, 3, 3}, {.stride = 2, .padding = Padding::same()},
               {1, 42, 7, 7});
}

TEST_P(ConvCase, NonSquareImage) {
  expect_right({1, 3, 11, 28}, {4, 3, 3, 3}, {.padding = 1}, {1, 4, 11, 28});
}

TEST_P(ConvCase, ImageWithoutABatchAxis) {
  expect_right({6, 7, 3}, {4, 3, 3, 3}, {.layout = Layout::nhwc}, {4, 5, 4});
}

TEST_P(ConvCase, StridesDilationsAndPaddingFarBeyondTheImage) {
  constexpr std::int64_t kFar = 1'000'000'000;
  expect_right({1, 2, 3, 4}, {3, 2, 3, 1}, {.stride = {1, kFar}, .padding = kFar, .dilation = kFar},
               {1, 3, 3, 3});
  expect_right({1, 3, 4, 8}, {3, 8, 3, 1},
               {.stride = {1, kFar}, .padding = kFar, .dilation = kFar, .layout = Layout::nhwc},
               {1, 3, 3, 3});
}

TEST_P(ConvCase, FourMillionOutputs) {
  expect_right({1, 1, 256, 256}, {64, 1, 3, 3}, {.padding = 1}, {1, 64, 256, 256});
}

TEST_P(ConvCase, TheLongestSumOfTheContract) {
  expect_right({1, 1024, 5, 5}, {8, 1024, 4, 4}, {}, {1, 8, 2, 2});
  expect_right({1, 1820, 6, 6}, {8, 1820, 3, 3}, {.precision = Precision::fast}, {1, 8, 4, 4});
}

TEST_P(ConvCase, NanAndInfinityReachExactlyTheirWindows) {
  for (const DType dtype : {DType::float32, DType::float16}) {
    Array values = random_array({1, 3, 12, 12}, 1);
    values.values<float>()[144 + (3 * 12) + 3] = kNan;
    values.values<float>()[(8 * 12) + 9] = kInfinity;
    const Array input(values, dtype);
    for_each_algorithm(
        input, random_array({5, 3, 3, 3}, 2), {.padding = 1}, [&](const Conv2d& conv) {
          const Array output = run(conv, input);
          const std::vector<float> all = floats(output);
          EXPECT_EQ(std::ranges::count_if(all, [](float y) { return !std::isfinite(y); }),
                    2 * 5 * 9);
          // Winograd subtracts an infinity from itself, as the contract allows.
          if (conv.explain_last().choice.algorithm != "winograd") {
            EXPECT_EQ(std::ranges::count_if(all, [](float y) { return std::isinf(y); }), 5 * 9);
          }
          EXPECT_TRUE(passes(conv.check(output, input)));
        });
  }
}

// Each of these four pixels takes another place in a tile.
TEST_P(ConvCase, NanReachesOnlyItsStridedOrDilatedWindows) {
  Array input = random_array({1, 3, 24, 24}, 1);
  for (const auto& [y, x] : {std::pair(4U, 4U), {5U, 17U}, {18U, 6U}, {19U, 19U}})
    input.values<float>()[(y * 24) + x] = kNan;
  const auto expect_spoilt = [&](const Conv2dOptions& options, int windows) {
    bool ran_winograd = false;
    for_each_algorithm(input, random_array({5, 3, 3, 3}, 2), options, [&](const Conv2d& conv) {
      const Array output = run(conv, input);
      EXPECT_EQ(std::ranges::count_if(floats(output), [](float y) { return std::isnan(y); }),
                5 * windows);
      EXPECT_TRUE(passes(conv.check(output, input)));
      ran_winograd |= conv.explain_last().choice.algorithm == "winograd";
    });
    EXPECT_EQ(ran_winograd, runtime_.capabilities().is_host);
  };
  expect_spoilt({.stride = 2, .padding = 1}, 1 + 4 + 1 + 4);
  expect_spoilt({.padding = 3, .dilation = 3}, 4 * 9);
}

// An odd size cuts the last of Winograd's tiles short.
TEST_P(ConvCase, NanInTheLastPixelReachesOnlyItsWindows) {
  Array input = random_array({1, 3, 13, 13}, 1);
  input.values<float>().back() = kNan;
  for (const auto& [stride, windows] : {std::pair(1, 4), {2, 1}}) {
    const auto spoilt = 5 * windows;
    for_each_algorithm(
        input, random_array({5, 3, 3, 3}, 2), {.stride = stride, .padding = 1},
        [&](const Conv2d& conv) {
          const Array output = run(conv, input);
          EXPECT_EQ(std::ranges::count_if(floats(output), [](float y) { return std::isnan(y); }),
                    spoilt);
          EXPECT_TRUE(passes(conv.check(output, input)));
        });
  }
}

// In memory, the end of one row and the start of the next are neighbours.
TEST_P(ConvCase, InfinityAtTheEdgeOfADepthwisePlaneReachesOnlyItsWindows) {
  constexpr std::size_t kSide = 40;
  Array input = random_array({1, 8, kSide, kSide}, 1);
  for (const auto& [y, x] : {std::pair(4U, 0U), {10U, 39U}, {20U, 18U}, {kSide, 0U}})
    input.values<float>()[(y * kSide) + x] = kInfinity;
  for (const auto& [stride, windows] : {std::pair(1, 6 + 6 + 9 + 4), {2, 4}}) {
    const Conv2d conv(device_, random_array({8, 1, 3, 3}, 2), {},
                      {.stride = stride, .padding = 1, .groups = 8, .algorithm = "depthwise"});
    const Array output = run(conv, input);
    EXPECT_EQ(std::ranges::count_if(floats(output), [](float y) { return std::isinf(y); }),
              windows);
    EXPECT_TRUE(passes(conv.check(output, input)));
    if (runtime_.capabilities().is_host) {  // It must be the kernel that reads in place.
      EXPECT_THAT(conv.explain_last().choice.configuration, ::testing::HasSubstr("bands"));
    }
  }
}

// Zero times infinity is NaN, so it makes no difference that the tap may lie in the padding.
TEST_P(ConvCase, AnInfiniteWeightSpoilsEveryOutputOfItsFilter) {
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    for (const std::int64_t groups : {1, 8}) {
      const Array input = random_array({1, 8, 8, 8}, 1);
      Array weights = random_array({8, 8 / groups, 3, 3}, 2);
      weights.values<float>()[0] = kInfinity;
      for_each_algorithm(input, weights, {.padding = 1, .groups = groups, .layout = layout},
                         [&](const Conv2d& conv) {
                           const Array output = run(conv, input);
                           EXPECT_EQ(std::ranges::count_if(
                                         floats(output), [](float y) { return !std::isfinite(y); }),
                                     8 * 8);
                           EXPECT_TRUE(passes(conv.check(output, input)));
                         });
    }
  }
}

// The two sizes could share their packed weights, but only the second reaches the padding.
TEST_P(ConvCase, AnInfiniteWeightMeetsThePaddingAtASecondSize) {
  Array weights = random_array({16, 1, 3, 3}, 2);
  weights.values<float>()[8] = kInfinity;
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    const Conv2d conv(device_, weights, {},
                      {.stride = 2, .padding = {0, 0, 1, 1}, .groups = 16, .layout = layout});
    for (const std::int64_t side : {33, 32}) {
      const Array input = random_array(ImageAxes{1, 16, side, side}.in_order(layout), 1);
      const Check check = conv.check(run(conv, input), input);
      EXPECT_EQ(check.non_finite_outputs, 16 * 16);
      EXPECT_TRUE(passes(check));
    }
  }
}

TEST_P(ConvCase, FastKeepsTheRangeOfFloat32) {
  for (const float scale : {1e-30F, 1e30F}) {
    Array input = random_array({1, 16, 8, 8}, 1);
    for (float& value : input.values<float>()) value *= scale;
    for_each_algorithm(
        input, random_array({8, 16, 3, 3}, 2), {.precision = Precision::fast},
        [&](const Conv2d& conv) { EXPECT_TRUE(passes(conv.check(run(conv, input), input))); });
  }
}

TEST_P(ConvCase, ScratchMemoryKeepsNothingFromARunOnNans) {
  const Array ones = filled({1, 3, 160, 240}, 1);
  for_each_algorithm(ones, filled({3, 3, 3, 3}, 1), {}, [&](const Conv2d& conv) {
    EXPECT_TRUE(std::isnan(floats(run(conv, filled(ones.shape(), kNan))).front()));
    EXPECT_EQ(std::ranges::count(floats(run(conv, ones)), 27.0F), 3 * 158 * 238);
  });
}

TEST_P(ConvCase, EmptyBatch) {
  const Conv2d conv(device_, filled({3, 3, 3, 3}, 1));
  const Array input({0, 3, 3, 3});
  EXPECT_EQ(conv(input).shape(), (Shape{0, 3, 1, 1}));
  EXPECT_EQ(conv(device_.tensor(input)).read().shape(), (Shape{0, 3, 1, 1}));
  EXPECT_TRUE(passes(conv.check(conv(input), input)));
}

TEST_P(ConvCase, StridedViewsActAsTheirDenseCopies) {
  const Array x = random_array({2, 6, 7, 8}, 1);
  const Array w = random_array({4, 3, 3, 3}, 2);
  const ArrayView every_other_channel(x.data(), DType::float32, {2, 3, 7, 8}, {336, 112, 8, 1});
  const ArrayView broadcast(x.data(), DType::float32, {2, 3, 7, 8}, {0, 0, 8, 1});
  const ArrayView mirrored(&w.values<float>()[2], DType::float32, w.shape(), {27, 9, 3, -1});
  for (const ArrayView& input : {every_other_channel, broadcast}) {
    EXPECT_EQ(floats(conv2d(device_, input, mirrored)),
              floats(conv2d(device_, Array(input), Array(mirrored))));
  }
}

TEST_P(ConvCase, Float16IsSummedInFloat32) {
  const Array input = filled({1, 1, 256, 256}, 1.5, DType::float16);
  for_each_algorithm(input, filled(input.shape(), 0x1p-16, DType::float16), {},
                     [&](const Conv2d& conv) { EXPECT_THAT(floats(run(conv, input)), Each(1.5)); });
}

TEST_P(ConvCase, Float16OutputsAreRoundedToNearest) {
  const std::vector<float> weights{1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x3p-12, 65519,
                                   65520,       -1e6,        0x7p-26,     0x5p-25};
  const Array input = filled({1, 1, 1, 1}, 1, DType::float16);
  for_each_algorithm(input, ArrayView(weights, {8, 1, 1, 1}), {}, [&](const Conv2d& conv) {
    EXPECT_EQ(floats(run(conv, input)),
              (std::vector<float>{1, 1 + 0x1p-9, 1 + 0x1p-10, 65504, kInfinity, -kInfinity, 0x1p-23,
                                  0x1p-23}));
  });
}

// One device meets the same shape with each activation, so a cache that ignored it would show.
TEST_P(ConvCase, ActivationsAreAccurateAtEveryScaleAndPassNanOn) {
  for (const char* name :
       {"relu", "relu6", "leaky:0.1", "leaky:-2", "sigmoid", "silu", "tanh", "gelu", "hardswish"}) {
    const Conv2d conv(device_, filled({1, 1, 1, 1}, 1), {}, {.activation = parse_activation(name)});
    for (const float scale : {1e-6F, 0.1F, 1.0F, 5.0F, 100.0F, 1e30F}) {
      SCOPED_TRACE(std::string(name) + " at " + std::to_string(scale));
      Array input = random_array({1, 1, 1, 100}, 1);
      for (float& x : input.values<float>()) x *= scale;
      input.values<float>()[0] = kNan;
      input.values<float>()[1] = kInfinity;
      EXPECT_TRUE(passes(conv.check(run(conv, input), input)));
    }
  }
}

TEST_P(ConvCase, OneShapeInBothLayouts) {
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    expect_right({1, 8, 8, 8}, {8, 8, 3, 3}, {.padding = 1, .layout = layout}, {1, 8, 8, 8});
  }
}

}  // namespace
}  // namespace sporkle::testing
