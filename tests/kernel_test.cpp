// Kernels from C++: recording, "auto", and devices without their optional features. The language is
// tested against gfortran in tests/kernels.
#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;

std::filesystem::path example_kernels() {
  return SPORKLE_SOURCE_DIR "/examples/kernels";
}

class UserKernel : public DeviceTest {
 protected:
  [[nodiscard]] Kernel example(const std::string& name) const {
    return {device_, example_kernels() / (name + ".f90"), name};
  }
};
SPORKLE_ON_EVERY_DEVICE(UserKernel);

TEST_P(UserKernel, WritesInPlaceOrReturns) {
  const std::vector<float> x{1, 2, 3};
  std::vector<float> y{10, 20, 30};
  const Kernel saxpy = example("saxpy");
  const KernelResults results =
      saxpy({{"a", 2}, {"x", ArrayView(x, {3})}, {"y", ArrayView(y, {3})}});
  EXPECT_THAT(floats(results.arrays.at("y")), ElementsAre(12, 24, 36));
  EXPECT_TRUE(saxpy({{"a", -0.5}, {"x", ArrayView(x, {3})}, {"y", InPlace(y)}}).arrays.empty());
  EXPECT_THAT(y, ElementsAre(9.5, 19, 28.5));
}

TEST_P(UserKernel, IsRecordedAndReplayed) {
  Tensor x = device_.tensor(filled({5001}, 1, DType::float16));
  const Tensor y = device_.tensor(filled({5001}, 0, DType::float16));
  const Tensor total = device_.empty({});
  const Sequence sequence([&] {
    example("saxpy")({{"a", 2}, {"x", x}, {"y", y}});
    example("dot")({{"x", x}, {"y", y}, {"total", total}});
  });
  x.write(filled({5001}, 3));
  sequence.run();
  total.wait();
  EXPECT_THAT(floats(total.read()), ElementsAre(5001 * 3 * 8));
}

TEST_P(UserKernel, WithALongLoopIsRightOrRefusedInAReplayAndAStream) {
  const Kernel kernel = Kernel::from_source(device_, R"(
      elemental subroutine k(steps, x)
        real, intent(in) :: steps
        real, intent(out) :: x
        integer :: i
        x = 1
        do i = 1, int(steps)
          x = mod(int(x) * 5 + i, 1009)
        end do
      end)",
                                            "k");
  const auto after = [](int steps) {
    int x = 1;
    for (int i = 1; i <= steps; ++i) x = ((x * 5) + i) % 1009;
    return ElementsAre(x);
  };
  Tensor steps = device_.tensor(filled({1}, 10));
  const Tensor x = device_.empty({1});
  const Sequence sequence([&] { kernel({{"steps", steps}, {"x", x}}); });
  const Stream stream = kernel.stream({});
  const auto replayed = [&](float count) {
    steps.write(filled({1}, count));
    sequence.run();
    return floats(x.read());
  };
  const auto streamed = [&](float count) {
    stream.push(filled({1}, count));
    const auto result = stream.next();
    return result ? floats(result->read()) : std::vector<float>();
  };
  for (const auto& run : {std::function(replayed), std::function(streamed)}) {
    EXPECT_THAT(run(20), after(20));
    try {
      EXPECT_THAT(run(100'000), after(100'000));
    } catch (const InputError& error) {
      EXPECT_EQ(device_.info().kind, DeviceKind::software);
      EXPECT_THAT(error.what(), ::testing::HasSubstr("ends a thread's loops"));
    }
  }
  steps.write(filled({1}, 30));
  kernel({{"steps", steps}, {"x", x}});
  EXPECT_THAT(floats(x.read()), after(30));
}

constexpr std::string_view kScatter = R"(subroutine k(at, y)
    real, intent(in) :: at(:)
    real, intent(out) :: y(3)
    integer :: i
    do concurrent (i = 1:size(at))
      y(int(at(i))) = i
    end do
  end)";

TEST_P(UserKernel, InAReplayIsCheckedAtTheNextWaitAndShowsNoEarlierRun) {
  const Kernel kernel = Kernel::from_source(device_, kScatter, "k");
  Tensor at = device_.tensor(filled({1}, 1));
  KernelResults results;
  const Sequence sequence([&] { results = kernel({{"at", at}}); });
  at.write(filled({1}, 4));
  sequence.run();
  EXPECT_THAT([&] { device_.synchronize(); }, throws("kernel:6:7: subscript 1 of 'y' is out"));
  for (const float place : {2.F, 3.F}) {
    at.write(filled({1}, place));
    sequence.run();
  }
  EXPECT_THAT(floats(results.tensors.at("y").read()), ElementsAre(0, 0, 1));
}

TEST_P(UserKernel, InAStreamFailsOnlyTheBatchThatStrays) {
  const Stream stream = Kernel::from_source(device_, kScatter, "k").stream({}, {.depth = 3});
  for (const float place : {1.F, 0.F, 3.F}) stream.push(filled({1}, place));
  const auto next = [&] {
    const auto result = stream.next();
    return result ? floats(result->read()) : std::vector<float>();
  };
  EXPECT_THAT(next(), ElementsAre(1, 0, 0));
  EXPECT_THAT(next, throws("it is 0, and the bounds are 1:3"));
  EXPECT_THAT(next(), ElementsAre(0, 0, 1));
  stream.push(filled({1}, 2));
  EXPECT_THAT(next(), ElementsAre(0, 1, 0));
}

TEST_P(UserKernel, RefusesAnUpdateOnlyIfTwoIterationsMeet) {
  const Kernel kernel = Kernel::from_source(device_, R"(subroutine k(at, h)
      real :: at(:), h(:)
      integer :: i
      do concurrent (i = 1:size(at))
        h(int(at(i))) = h(int(at(i))) + 1
      end do
    end)",
                                            "k");
  const auto counts = [&](std::int64_t times) {
    return floats(kernel({{"at", filled({times}, 2)}, {"h", filled({2}, 0)}}).arrays.at("h"));
  };
  EXPECT_THAT([&] { counts(1'000'000); }, throws("use atomic_add"));
  EXPECT_THAT(counts(1), ElementsAre(0, 1));
}

TEST_P(UserKernel, TakesATuningBudgetOfZero) {
  const Array x = filled({1000}, 1);
  EXPECT_EQ(example("saxpy").tune({{"a", 2}, {"x", x}, {"y", x}}, {.seconds = 0}).choice.algorithm,
            "kernel");
  EXPECT_THAT([&] { example("saxpy").tune({}, {.seconds = -1}); }, throws("zero or more seconds"));
}

TEST_P(UserKernel, ThatWaitsCannotBeRecorded) {
  const Kernel kernel =
      Kernel::from_source(device_, "subroutine k(x); real :: x(:)\nif (x(1) > 0) x = 0; end", "k");
  const Tensor x = device_.tensor(filled({4}, 1));
  EXPECT_THAT([&] { Sequence([&] { kernel({{"x", x}}); }); },
              throws("kernel:2:5: a kernel that decides here"));
}

TEST_P(UserKernel, HasMoreWorkgroupsThanOneLaunchHolds) {
  const Kernel kernel = Kernel::from_source(device_,
                                            "!@kernel(local_size=1)\nelemental subroutine k(x); "
                                            "real, intent(inout) :: x; x = sqrt(x); end",
                                            "k");
  EXPECT_THAT(floats(kernel({{"x", filled({300'000}, 4)}}).arrays.at("x")), ::testing::Each(2));
}

TEST(UserKernelOnAGpu, NeedsItsSixtyFourBitTypes) {
  for (const auto& [feature, type, message] : {std::array{"float64", "real(8)", "no 64-bit reals"},
                                               {"int64", "integer(8)", "no 64-bit integers"}}) {
    const Context context({.disable = {feature}});
    const std::string source =
        fmt::format("elemental subroutine k(x); {}, intent(inout) :: x; x = x + 1; end", type);
    for (const TestDevice& device : test_devices()) {
      if (device.name == "cpu" || !device.disable.empty()) continue;
      EXPECT_THAT(
          [&] { Kernel::from_source(context.device(device.name), source, "k")({{"x", 1}}); },
          throws(message));
    }
  }
}

TEST(UserKernelOnAuto, RunsAgainAndAgain) {
  const Kernel dot(Device("auto"), example_kernels() / "dot.f90", "dot");
  for (int call = 1; call < 70; ++call) {
    const Array x = filled({100}, static_cast<float>(call));
    EXPECT_THAT(floats(dot({{"x", x}, {"y", x}}).arrays.at("total")),
                ElementsAre(100 * call * call));
  }
}

}  // namespace
}  // namespace sporkle::testing
