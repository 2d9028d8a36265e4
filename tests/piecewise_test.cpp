// Jobs from host to host that are larger than the device, whose limits are lowered for it.
#include "ops/conv/pieces.hpp"
#include "ops/conv/validate.hpp"
#include "runtime/context.hpp"
#include "schedule/backends.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/simulated_gpu.hpp"

namespace sporkle::testing {
namespace {

using ::testing::HasSubstr;

Device open(hal::Adapter adapter, std::size_t max_buffer_bytes) {
  adapter.capabilities.is_host = false;
  adapter.capabilities.max_buffer_bytes = adapter.capabilities.max_scratch_bytes = max_buffer_bytes;
  return open_alone(adapter);
}

// A stand-in, which compiles nothing, so that many kinds of cut can be tried.
class Piecewise : public ::testing::Test {
 protected:
  void expect_right(const Shape& x, const Shape& w, Conv2dOptions options,
                    DType dtype = DType::float32) const {
    for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
      options.layout = layout;
      const Array input = random_array(ImageAxes::from(x, Layout::nchw).in_order(layout), 1, dtype);
      const Conv2d conv(device_, random_array(w, 2), random_array({w[0]}, 3), options);
      const Array residual = random_array(conv.output_shape(input.shape()), 4, dtype);
      EXPECT_TRUE(passes(conv.check(conv(input, residual), input, residual))) << to_string(layout);
      EXPECT_THAT(conv.explain_last().reason, HasSubstr("pieces"));
    }
  }

  SimulatedGpu gpu_;
  Device device_ = open(gpu_.adapter(), 64 * kKiB);
};

TEST_F(Piecewise, CutsByImages) {
  expect_right({37, 3, 16, 16}, {5, 3, 3, 3}, {.padding = 1});
}

TEST_F(Piecewise, CutsByGroups) {
  expect_right({2, 42, 20, 21}, {63, 2, 3, 3}, {.groups = 21});
}

TEST_F(Piecewise, CutsByRowsWithHalos) {
  expect_right({1, 4, 151, 60}, {6, 4, 3, 3},
               {.padding = 1, .activation = {Activation::Kind::relu}});
  expect_right({2, 4, 301, 61}, {6, 4, 5, 2},
               {.stride = {3, 2}, .padding = {4, 0, 1, 3}, .dilation = 2}, DType::float16);
}

TEST_F(Piecewise, CutsByColumns) {
  expect_right({1, 3, 3, 9001}, {2, 3, 3, 4}, {.padding = 2});
}

TEST_F(Piecewise, CutsWhereOutputsReadOnlyPadding) {
  expect_right({1, 2, 3, 900}, {8, 2, 1, 1}, {.padding = {9, 0}});
}

TEST_F(Piecewise, CutsBothMatricesOfAProduct) {
  for (const bool transposed : {false, true}) {
    const Array a = random_array(transposed ? Shape{40, 500} : Shape{500, 40}, 1);
    const Array b = random_array(transposed ? Shape{450, 40} : Shape{40, 450}, 2);
    const Array bias = random_array({450}, 3);
    const GemmOptions options{.transpose_a = transposed, .transpose_b = transposed};
    EXPECT_THAT(floats(gemm(device_, a, b, bias, options)),
                ::testing::Pointwise(::testing::FloatNear(1e-4F),
                                     floats(gemm(Device("cpu"), a, b, bias, options))));
  }
}

TEST_F(Piecewise, RefusesASingleWindowThatIsTooLarge) {
  const Conv2d conv(device_, filled({1, 1, 2, 2}, 1), {}, {.dilation = 199});
  EXPECT_THAT([&] { conv(filled({1, 1, 200, 200}, 1)); },
              throws<OutOfMemoryError>("holds at most"));
}

TEST(Pieces, OfMoreThanTwoBillionOutputsEachFitAndTogetherCoverThem) {
  const conv::Problem whole =
      conv::validate_layer({.input = {1, 1, 1024, 1024}, .weights = {2049, 1, 1, 1}});
  const conv::Pieces pieces(whole, 256 * kMiB);
  std::int64_t outputs = 0;
  for (std::int64_t index = 0; index < pieces.count(); ++index) {
    EXPECT_LE(conv::largest_operand_bytes(pieces.at(index).problem), 256 * kMiB);
    outputs += pieces.at(index).problem.outputs();
  }
  EXPECT_EQ(outputs, 2049LL << 20);
}

using SmallBuffers = ::testing::TestWithParam<TestDevice>;
SPORKLE_ON_EVERY_DEVICE(SmallBuffers);

TEST_P(SmallBuffers, TakeALargerImageRightToItsLastElement) {
  schedule::Registry registry(schedule::all_backends({}), {});
  const Array input = random_array({1, 1, 64, 64}, 1);
  const Conv2d conv(open(registry.find(GetParam().name), 256 * kKiB),
                    random_array({33, 1, 1, 1}, 2), {}, {.padding = {16, 0, 0, 0}});
  EXPECT_TRUE(passes(conv.check(conv(input), input)));
  EXPECT_THAT(conv.explain(input.shape()).reason, HasSubstr("pieces"));
}

// Its kernels can index a small part of what it can allocate.
class Slabs : public ::testing::Test {
 protected:
  static hal::Adapter with_large_tensors(hal::Adapter adapter) {
    adapter.capabilities.max_tensor_bytes = kMiB;
    return adapter;
  }

  SimulatedGpu gpu_;
  Device device_ = open(with_large_tensors(gpu_.adapter()), 64 * kKiB);
};

TEST_F(Slabs, AConvolutionTakesAFewImagesAtATime) {
  const Array input = random_array({37, 3, 17, 15}, 1);
  const Conv2d conv(device_, random_array({5, 3, 3, 3}, 2), random_array({5}, 3), {.padding = 1});
  const Array residual = random_array(conv.output_shape(input.shape()), 4);
  const Tensor output = conv(device_.tensor(input), device_.tensor(residual));
  EXPECT_TRUE(passes(conv.check(output.read(), input, residual)));
}

TEST_F(Slabs, AProductTakesAFewRowsOrMatricesAtATime) {
  for (const auto& [left, right] : {std::pair<Shape, Shape>{{901, 33}, {33, 7}},
                                    {{901, 33}, {33}},
                                    {{91, 3, 33}, {91, 33, 7}},
                                    {{41, 2, 9, 33}, {2, 33, 7}}}) {
    const Array a = random_array(left, 1);
    const Array b = random_array(right, 2);
    EXPECT_THAT(
        floats(gemm(device_.tensor(a), device_.tensor(b)).read()),
        ::testing::Pointwise(::testing::FloatNear(1e-4F), floats(gemm(Device("cpu"), a, b))));
  }
}

TEST_F(Slabs, WhatCannotBeCutIsRefused) {
  const Tensor image = device_.empty({1, 1, 200, 200});
  const Conv2d conv(device_, filled({1, 1, 1, 1}, 1));
  EXPECT_THAT([&] { return conv(image); }, throws<OutOfMemoryError>("can index at most 64 KiB"));
  EXPECT_THAT([&] { return gemm(device_.empty({2, 200}), device_.empty({200, 200})); },
              throws<OutOfMemoryError>("can index at most 64 KiB"));
  EXPECT_THAT([&] { return device_.empty({1000, 1000}); },
              throws<OutOfMemoryError>("holds at most 1 MiB"));
}

}  // namespace
}  // namespace sporkle::testing
