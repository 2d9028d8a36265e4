// Each kind of work on GPUs that offer little: few threads, few descriptors, incoherent memory.
#include "support/small_gpu.hpp"

#include <fstream>

#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/guards.hpp"
#include "support/simulated_gpu.hpp"
#include "support/temporary_folder.hpp"
#include "support/workloads.hpp"

namespace sporkle::testing {
namespace {

using ::testing::Each;
using ::testing::FloatNear;
using ::testing::Pointwise;

Kernel example_kernel(const Device& device, const std::string& name) {
  return {device, SPORKLE_SOURCE_DIR "/examples/kernels/" + name + ".f90", name};
}

std::vector<float> encoded_by(const Device& device) {
  const Model encoder(device, SPORKLE_SOURCE_DIR "/tests/models/encoder.onnx");
  const std::vector<std::int64_t> ids{3, 1, 4, 1, 5, 9, 2};
  const ArrayView sentence(ids, {1, std::ssize(ids)});
  return floats(encoder.run({{"ids", sentence}, {"mask", sentence}}).at("states"));
}

// With buffer addresses, or without.
class LeastLimits : public ::testing::TestWithParam<bool> {
 protected:
  Device device_ = open_alone(SmallGpu{.has_least_limits = true}.adapter(
      {.disabled =
           GetParam() ? std::set<hal::Feature>() : std::set{hal::Feature::buffer_addresses}}));
  Device cpu_{"cpu"};
};
INSTANTIATE_TEST_SUITE_P(Vulkan, LeastLimits, ::testing::Bool());

TEST_P(LeastLimits, EachAlgorithmConvolvesWithABiasAndAResidual) {
  hal::Runtime& runtime = detail::runtime_of(device_);
  for (const std::int64_t groups : {1, 8}) {
    conv::Problem problem = conv::validate_layer(
        {.input = {2, 8, 13, 12}, .weights = {8, 8 / groups, 3, 3}, .options = {.groups = groups}});
    problem.bias_dtype = DType::float32;
    problem.has_residual = true;
    const conv::Operation operation(problem);
    tuning::Trial trial(runtime, operation, detail::Access::state(device_).host_threads());
    for (const plan::Proposal& proposal : operation.proposals(runtime.capabilities())) {
      if (proposal.candidates.empty()) continue;
      EXPECT_TRUE(is_right_between_guards(trial, proposal.candidates.front()));
    }
  }
}

TEST_P(LeastLimits, EachAlgorithmMultiplies) {
  const Array a = random_array({3, 700}, 1);
  const Array b = random_array({700, 37}, 2);
  const Array bias = random_array({37}, 3);
  for (const char* const algorithm : {"tiled", "gemv"}) {
    EXPECT_THAT(floats(gemm(device_, a, b, bias, {.algorithm = algorithm})),
                Pointwise(FloatNear(1e-3F), floats(gemm(cpu_, a, b, bias))));
  }
}

TEST_P(LeastLimits, ATransformerAndTheOtherKindsRun) {
  EXPECT_THAT(encoded_by(device_), Pointwise(FloatNear(1e-4F), encoded_by(cpu_)));
  for (const Workload& workload : workloads()) workload.run(device_, 0);
}

TEST_P(LeastLimits, AKernelWritesSevenArrays) {
  const Kernel kernel = Kernel::from_source(device_, R"(
      elemental subroutine k(a, b, c, d, e, f, g)
        real, intent(inout) :: a, b, c, d, e, f, g
        a = a + 1; b = b + a; c = c + b; d = d + c; e = e + d; f = f + e; g = g + f
      end)",
                                            "k");
  const Array singles = filled({1001}, 1);
  const Array halves = filled({1001}, 1, DType::float16);
  std::vector<KernelArgument> arguments;
  for (const char* const name : {"a", "b", "c", "d", "e", "f", "g"})
    arguments.emplace_back(name, (arguments.size() % 2 == 0 ? singles : halves).view());
  for (float expected = 2; const auto& [name, values] : kernel(arguments).arrays)
    EXPECT_THAT(floats(values), Each(expected++)) << name;
}

TEST_P(LeastLimits, TheThreadsOfAWiderKernelTakeTurns) {
  const Array a = random_array({130, 20}, 1);
  const Array b = random_array({20, 70}, 2);
  EXPECT_THAT(
      floats(example_kernel(device_, "gemm")({{"a", a.view()}, {"b", b.view()}}).arrays.at("c")),
      Pointwise(FloatNear(1e-4F), floats(gemm(cpu_, a, b))));

  // Barriers in branches and loops, with threads that leave each by different ways.
  const auto shuffled = [](const Device& device) {
    const Kernel kernel = Kernel::from_source(device, R"(
      !@kernel(local_size=301, groups=3)
      subroutine k(y)
        use sporkle_kernel
        real, intent(out) :: y(301, 3)
        integer :: ring(301), own(2), t, round
        !@shared ring
        t = thread_index()
        own = [t, 0]
        y(t, group_index()) = -1
        do round = 1, 9
          ring(t) = own(1)
          call barrier()
          if (mod(round + group_index(), 2) == 0) then
            own(1) = ring(302 - t)
            call barrier()
          else
            own(1) = ring(mod(t, 301) + 1) + round
            call barrier()
            if (round > 3 + group_index()) exit
          end if
          if (mod(t + round, 3) == 0) cycle
          own(2) = own(2) + own(1)
        end do
        if (mod(t, 7) == 0) return
        y(t, group_index()) = own(1) + 1000 * own(2)
      end)",
                                              "k");
    return floats(kernel({}).arrays.at("y"));
  };
  EXPECT_EQ(shuffled(device_), shuffled(cpu_));
}

TEST_P(LeastLimits, AUsersShaderWithFiveBindingsIsRefused) {
  const TemporaryFolder folder;
  const auto path = folder.path() / "five.comp";
  std::ofstream(path) << "#version 450\nlayout(binding = 4) buffer B { uint x; };\nvoid main() {}";
  EXPECT_THAT([&] { Shader(device_, path); }, throws("at most 4 bindings; this has 5"));
}

TEST(VulkanIncoherentMemory, IsFlushedAndInvalidatedByEveryKindOfWork) {
  for (const auto& disabled : {std::set<hal::Feature>(), std::set{hal::Feature::unified_memory}}) {
    const Device device =
        open_alone(SmallGpu{.is_incoherent = true}.adapter({.disabled = disabled}));
    for (const Workload& workload : workloads()) {
      SCOPED_TRACE(workload);
      SmallGpu::counts() = {};
      for (const std::int64_t variant : {0, 1}) workload.run(device, variant);
      EXPECT_GT(SmallGpu::counts().invalidations, 0);
    }
  }
}

// The host makes one copy each way, so the device must make none.
TEST(VulkanUnifiedMemory, HostArraysAreCopiedOnceEachWay) {
  for (const bool is_unified : {true, false}) {
    const Device device = open_alone(SmallGpu{.is_incoherent = true}.adapter(
        {.disabled =
             is_unified ? std::set<hal::Feature>() : std::set{hal::Feature::unified_memory}}));
    const Array image = filled({1, 3, 20, 20}, 1);
    const Array weights = filled({2, 3, 3, 3}, 2);
    const Array matrix = filled({20, 20}, 1);
    const Conv2d conv(device, weights);
    const Model model(device, SPORKLE_SOURCE_DIR "/examples/colours.onnx");
    const Kernel saxpy = example_kernel(device, "saxpy");
    const Array x = filled({500}, 1);
    const std::function<void()> calls[] = {
        [&] { EXPECT_THAT(floats(conv(image)), Each(54)); },
        [&] { EXPECT_THAT(floats(conv2d(device, image, weights)), Each(54)); },
        [&] { EXPECT_THAT(floats(conv(device.tensor(image)).read()), Each(54)); },
        [&] { EXPECT_THAT(floats(gemm(device, matrix, matrix)), Each(20)); },
        [&] {
          EXPECT_THAT(floats(model.run({{"image", image.view()}}).at("scores")),
                      Each(FloatNear(0, 1e-5F)));
        },
        [&] {
          std::vector<float> y(500, 1);
          saxpy({{"a", 2}, {"x", x.view()}, {"y", InPlace(y)}});
          EXPECT_THAT(y, Each(3));
        }};
    for (const std::function<void()>& call : calls) {
      call();
      SmallGpu::counts() = {};
      call();
      EXPECT_EQ(SmallGpu::counts().copies == 0, is_unified) << &call - calls;
    }
  }
}

TEST(VulkanAddresses, ATensorMayBeLargerThanADescriptorsRange) {
  const SmallGpu gpu{.descriptor_bytes = kMiB};
  const Array image = random_array({1, 1, 600, 600}, 1);
  const Array gain = filled({1, 1, 1, 1}, 1);
  {
    const Device device = open_alone(gpu.adapter());
    if (std::ranges::count(device.info().features, "buffer-addresses") > 0) {
      const Tensor tensor = device.tensor(image);
      EXPECT_TRUE(floats(Conv2d(device, gain)(tensor).read()) == floats(image));

      const TemporaryFolder folder;
      const auto path = folder.path() / "one.comp";
      std::ofstream(path)
          << "#version 450\nlayout(binding = 0) buffer B { uint x; };\nvoid main() {}";
      EXPECT_THAT([&] { Shader(device, path).run({1, 1, 1}, {tensor}); },
                  throws<OutOfMemoryError>("can bind at most 1"));
    }
  }
  const Device device = open_alone(gpu.adapter({.disabled = {hal::Feature::buffer_addresses}}));
  EXPECT_THAT([&] { return device.tensor(image); }, throws<OutOfMemoryError>("holds at most 1"));
}

// With descriptors, the validation layer sees what each launch touches, and so any missing barrier.
TEST(VulkanBarriers, AreFewerThanAModelsLaunchesThoughTheyShareAnArena) {
  const Device device =
      open_alone(SmallGpu().adapter({.disabled = {hal::Feature::buffer_addresses}}));
  EXPECT_THAT(encoded_by(device), Pointwise(FloatNear(1e-4F), encoded_by(Device("cpu"))));
  SmallGpu::counts() = {};
  encoded_by(device);  // Its kernels have been checked by now.
  EXPECT_LT(SmallGpu::counts().barriers, SmallGpu::counts().launches);
}

TEST(VulkanBarriers, StandOnlyBetweenLaunchesThatDependOnEachOther) {
  const Device device = open_alone(SmallGpu().adapter());
  const Kernel kernel = Kernel::from_source(device, R"(
      subroutine k(a, b, c)
        real, intent(inout) :: a(100), b(200), c(300)
        a = a + 1
        b = b + 2
        c = c + 3
        c(:100) = c(:100) * a * b(:100)
      end)",
                                            "k");
  const auto ones = [&](std::int64_t size) { return device.tensor(filled({size}, 1)); };
  const Tensor c = ones(300);
  const std::vector<KernelArgument> arguments{{"a", ones(100)}, {"b", ones(200)}, {"c", c}};
  SmallGpu::counts() = {};
  kernel(arguments);
  EXPECT_EQ(SmallGpu::counts().launches, 4);
  EXPECT_EQ(SmallGpu::counts().barriers, 2);
  EXPECT_EQ(floats(c.read()).front(), 24);
}

}  // namespace
}  // namespace sporkle::testing
