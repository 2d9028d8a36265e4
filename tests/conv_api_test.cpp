#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <future>

#include "core/scope_exit.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

class ConvApi : public DeviceTest {
 protected:
  Array input_ = random_array({2, 4, 9, 9}, 1);
  Conv2d conv_{device_,
               random_array({4, 4, 3, 3}, 2),
               random_array({4}, 3),
               {.padding = 1, .activation = {Activation::Kind::relu}}};
};
SPORKLE_ON_EVERY_DEVICE(ConvApi);

TEST_P(ConvApi, ChainsTensorsWithoutWaiting) {
  const Tensor x = device_.tensor(input_);
  const Tensor first = conv_(x);
  const Tensor second = conv_(first, x);
  EXPECT_EQ(second.layout(), Layout::nchw);
  EXPECT_TRUE(passes(conv_.check(second.read(), first.read(), input_)));
  EXPECT_TRUE(passes(conv_.check(first.read(), input_)));
  EXPECT_EQ(floats(conv_(first.read(), input_)), floats(second.read()));
}

TEST_P(ConvApi, GivesTheSameBitsEachTimeFromAnyThread) {
  const std::vector<float> expected = floats(conv_(input_));
  const auto repeat = [&] {
    bool same = true;
    for (int run = 0; run < 25; ++run) same = same && floats(conv_(input_)) == expected;
    return same;
  };
  std::vector<std::future<bool>> results(4);
  for (auto& result : results) result = std::async(std::launch::async, repeat);
  for (auto& result : results) EXPECT_TRUE(result.get());
}

TEST_P(ConvApi, TakesOtherSizesAndDtypesWithTheSameWeights) {
  const std::vector<std::uint8_t> bytes(std::size_t{4} * 5 * 6, 200);
  const ArrayView small(bytes, {1, 4, 5, 6});
  const Array halves(input_, DType::float16);
  for (const ArrayView& input : {input_.view(), small, halves.view(), input_.view()}) {
    const Array output = conv_(input);
    EXPECT_EQ(output.dtype(), input.dtype() == DType::float16 ? DType::float16 : DType::float32);
    EXPECT_TRUE(passes(conv_.check(output, input)));
  }
}

TEST_P(ConvApi, ATensorOutlivesItsContextDeviceAndOperator) {
  const Array weights = random_array({4, 4, 1, 1}, 2);
  const Tensor output = [&] {
    const Device device(GetParam().name);
    return Conv2d(device, weights)(device.tensor(input_));
  }();
  EXPECT_TRUE(passes(Conv2d(device_, weights).check(output.read(), input_)));
}

// The CPU reads a caller's array in place.
TEST_P(ConvApi, ReadsNothingOutsideTheInput) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* const mapping = mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const ScopeExit unmap([&] { munmap(mapping, 3 * page); });
  std::byte* const usable = static_cast<std::byte*>(mapping) + page;
  ASSERT_EQ(mprotect(usable, page, PROT_READ | PROT_WRITE), 0);

  const Conv2d strided(device_, random_array({4, 4, 1, 1}, 2), {}, {.stride = 2});
  for (const DType dtype : {DType::float32, DType::float16}) {
    const Array values = random_array({1, 4, 5, 37}, 1, dtype);
    const std::size_t bytes = static_cast<std::size_t>(values.size()) * size_of(dtype);
    for (std::byte* const start : {usable, usable + page - bytes}) {
      std::memcpy(start, values.data(), bytes);
      const ArrayView input(start, dtype, values.shape());
      EXPECT_TRUE(passes(conv_.check(conv_(input, input), values, values)));
      EXPECT_TRUE(passes(strided.check(strided(input), values)));
    }
  }
}

TEST_P(ConvApi, RefusesTensorsThatDoNotBelong) {
  Tensor x = device_.tensor(input_);
  Tensor halves = device_.empty(input_.shape(), DType::float16);
  EXPECT_THAT([&] { conv_(Array(input_, DType::float16), input_); },
              throws("residual must be float16"));
  EXPECT_THAT([&] { conv_(Device("cpu").tensor(input_)); }, throws("got the input on cpu"));
  EXPECT_THAT([&] { conv_(device_.tensor(input_, Layout::nhwc)); },
              throws("must be in the layout nchw; got a tensor in nhwc"));
  EXPECT_THAT([&] { conv_(device_.empty(input_.shape(), DType::int32)); },
              throws("float32, float16 or float64; got the input as int32"));
  EXPECT_THAT([&] { conv_(x, device_.empty({2, 4, 9, 8})); },
              throws("residual must be float32 [2, 4, 9, 9]; got float32 [2, 4, 9, 8]"));
  EXPECT_THAT([&] { conv_.run_into(halves, x); },
              throws("output must be float32 [2, 4, 9, 9]; got float16"));
  EXPECT_THAT([&] { conv_.run_into(x, x); }, throws("a tensor of its own"));
}

TEST_P(ConvApi, NamesTheAlgorithmsWhenOneIsUnknown) {
  const Conv2d conv(device_, filled({4, 4, 1, 1}, 1), {}, {.algorithm = "fft"});
  EXPECT_THAT([&] { conv(input_); }, throws("naive; got 'fft'"));
}

TEST_P(ConvApi, SaysWhichTensorIsTooLargeForTheDevice) {
  EXPECT_THAT(
      [&] { benchmark(device_, {.input = {1, 4, 1 << 20, 1 << 20}, .weights = {4, 4, 1, 1}}); },
      throws<OutOfMemoryError>("the input [1, 4, 1048576, 1048576] needs 16 TiB"));
}

TEST_P(ConvApi, BenchmarksWithACheckedOutput) {
  const Measurement result =
      benchmark(device_, {.input = {1, 4, 8, 8}, .weights = {6, 4, 3, 3}}, {.seconds = 0});
  EXPECT_TRUE(passes(result.check));
  EXPECT_GT(result.check.error, 0);
  EXPECT_GT(result.seconds, 0);
  EXPECT_EQ(result.flop_count, 2 * 6 * 36 * 36);
  EXPECT_EQ(result.byte_count, 4 * (256 + 216 + 216));
}

}  // namespace
}  // namespace sporkle::testing
