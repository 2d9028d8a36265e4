// The limits that other tests meet by lowering them. These need a real GPU and 10 GB of memory, so
// only `make test-gpu` runs them.
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

class FullSize : public ::testing::TestWithParam<const char*> {
 protected:
  Device device_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(DISABLED_Gpus, FullSize, ::testing::Values("vulkan", "opengl"));

TEST_P(FullSize, AnOutputOfOverTwoBillionElementsIsRightToTheLast) {
  const Array image = random_array({1, 1, 1024, 1024}, 1);
  const Array gains = random_array({2049, 1, 1, 1}, 2);
  const Array output = conv2d(device_, image, gains);
  ASSERT_EQ(output.shape(), (Shape{1, 2049, 1024, 1024}));
  const float* value = output.values<float>().data();
  std::int64_t wrong = 0;
  for (const float gain : gains.values<float>()) {
    for (const float pixel : image.values<float>()) wrong += *value++ == gain * pixel ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0);
}

TEST_P(FullSize, ATensorOfOverFourGibibytesIsConvolvedToTheLast) {
  constexpr std::int64_t kImages = 65;
  constexpr std::int64_t kPixels = std::int64_t{4096} * 4096;
  if (detail::runtime_of(device_).capabilities().max_allocation_bytes() <
      kImages * kPixels * sizeof(float))
    GTEST_SKIP() << "no buffer is so large";
  const Array levels = random_array({kImages}, 1);
  const Tensor images =
      device_.tensor({levels.data(), DType::float32, {kImages, 1, 4096, 4096}, {1, 0, 0, 0}});
  const Array output = Conv2d(device_, filled({1, 1, 1, 1}, 2))(images).read();
  std::span<const float> rest = output.values<float>();
  for (const float level : levels.values<float>()) {
    EXPECT_EQ(std::ranges::count(rest.first(kPixels), 2 * level), kPixels);
    rest = rest.subspan(kPixels);
  }
}

TEST_P(FullSize, MoreWorkgroupsThanOneLaunchHolds) {
  const Device least = Context({.disable = {"extended-limits"}}).device(GetParam());
  const Array input = random_array({8, 1, 256, 256}, 1);
  const Conv2d conv(least, random_array({64, 1, 3, 3}, 2), {},
                    {.padding = 1, .algorithm = "naive"});
  EXPECT_TRUE(conv.check(conv(input), input).passed());
}

TEST_P(FullSize, AJobOfSecondsIsManySubmissions) {
  const Shape input{4, 64, 1086, 1086};
  const Shape weights{64, 64, 63, 63};
  hal::Runtime& runtime = detail::runtime_of(device_);
  const conv::Operation operation(conv::validate_layer({.input = input, .weights = weights}));
  const plan::Candidate choice =
      detail::Access::state(device_).tuner.choose(operation, "").candidate;
  hal::CommandList commands = runtime.command_list();
  plan::Plan(runtime, operation.recipe(choice, runtime.capabilities())).record(commands, {});
  EXPECT_GT(commands.submissions().size(), 20);
  RecordProperty("submissions", static_cast<int>(commands.submissions().size()));

  const Array output = conv2d(device_, filled(input, 1), filled(weights, 1));
  EXPECT_EQ(std::ranges::count(output.values<float>(), 64 * 63 * 63), 4 * 64 * 1024 * 1024);
}

}  // namespace
}  // namespace sporkle::testing
