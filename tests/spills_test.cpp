// Choosing kernels for a GPU with few registers. Its driver is a software one that reports spills.
#include "backends/vulkan/backend.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "support/arrays.hpp"
#include "support/metered_gpu.hpp"
#include "support/wrapped_device.hpp"
#include "tune/kernel_table.hpp"
#include "tune/shortlist.hpp"

#if SPORKLE_VULKAN
namespace sporkle::testing {
namespace {

std::int64_t sums_in(const hal::Source& source) {
  const auto& glsl = std::get<hal::GlslSource>(source);
  return constant_of(glsl, "THREAD_M") * constant_of(glsl, "THREAD_N");
}

std::int64_t most_sums_in(const plan::Recipe& recipe) {
  std::int64_t most = 0;
  for (const plan::Step& step : recipe.run) most = std::max(most, sums_in(step.source));
  return most;
}

/// A thread spills the sums that it has beyond `room`.
struct TightDriver {
  std::int64_t room = 16;
  std::int64_t room_for_sizes = 0;  ///< So much of it goes to a size-free kernel's parameters.
  std::atomic<int> spilling = 0;    ///< The kernels that have.
};

class TightDevice final : public WrappedDevice {
 public:
  TightDevice(std::unique_ptr<hal::Device> inner, TightDriver& driver)
      : WrappedDevice(std::move(inner)), driver_(driver) {}

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    std::unique_ptr<hal::Program> program = WrappedDevice::compile(source);
    const std::int64_t sizes =
        driver_.room_for_sizes * constant_of(std::get<hal::GlslSource>(source), "SIZE_FREE");
    const std::int64_t spills = std::max<std::int64_t>(sums_in(source) + sizes - driver_.room, 0);
    program->statistics = {.spills = static_cast<std::uint64_t>(spills)};
    if (spills > 0) ++driver_.spilling;
    return program;
  }

 private:
  TightDriver& driver_;
};

class Spills : public ::testing::Test {
 protected:
  Spills() {
    adapter_.capabilities.reports_spills = true;
    adapter_.capabilities.machine.cores = 4;
    adapter_.capabilities.machine.lanes = 128;
    adapter_.open = [this, open = adapter_.open] {
      return std::make_unique<TightDevice>(open(), driver_);
    };
  }

  static conv::Problem layer(std::int64_t width) {
    return conv::validate_layer({.input = {1, 64, 32, width},
                                 .weights = {128, 64, 1, 1},
                                 .options = {.layout = Layout::nhwc}});
  }

  [[nodiscard]] std::int64_t predicted_sums() const {
    const conv::Operation operation(layer(32));
    const hal::Capabilities& device = adapter_.capabilities;
    const auto ranking = tuning::ranked(operation.proposals(device), "", "conv2d", "a test");
    return most_sums_in(operation.recipe(ranking.front(), device));
  }

  // The sums of the kernel that one layer takes at each width.
  std::vector<std::int64_t> chosen_sums(std::initializer_list<std::int64_t> widths,
                                        plan::Sizes first = plan::Sizes::constants) {
    hal::Runtime runtime(adapter_);
    tuning::Tuner tuner({runtime, std::make_shared<ThreadPool>(1),
                         std::make_shared<hal::DiskCache>(),
                         [](std::string_view warning) { ADD_FAILURE() << warning; }});
    tuning::KernelTable table(tuner, "");
    std::vector<std::int64_t> sums;
    for (const std::int64_t width : widths) {
      const plan::Sizes sizes = sums.empty() ? first : plan::Sizes::parameters;
      sums.push_back(most_sums_in(table.bind(conv::Operation(layer(width)), sizes).recipe));
    }
    return sums;
  }

  TightDriver driver_;
  hal::Adapter adapter_ = vulkan::backend().discover({}).front();
};

TEST_F(Spills, ASmallBudgetRulesOutLargeTilesWithNothingCompiled) {
  EXPECT_GE(predicted_sums(), 48);
  adapter_.capabilities.machine.thread_registers = 128;
  EXPECT_THAT(predicted_sums(), ::testing::AnyOf(24, 32));
  adapter_.capabilities.machine.thread_registers = 64;
  EXPECT_EQ(predicted_sums(), 8);
}

TEST_F(Spills, AKernelThatSpillsIsPassedOverAtTheFirstSizeAndAtLaterOnes) {
  EXPECT_EQ(chosen_sums({32}).front(), 16);
  EXPECT_THAT(driver_.spilling.load(), ::testing::AllOf(::testing::Gt(0), ::testing::Lt(6)));
  EXPECT_THAT(chosen_sums({32, 33, 100}), ::testing::Each(::testing::AnyOf(8, 16)));
}

TEST_F(Spills, AKernelIsJudgedInTheFormThatWillRun) {
  driver_.room = 32;
  driver_.room_for_sizes = 16;
  EXPECT_GT(chosen_sums({32}).front(), 16);
  EXPECT_LE(chosen_sums({32}, plan::Sizes::parameters).front(), 16);
}

TEST_F(Spills, ALayerStillRunsIfEveryKernelSpills) {
  driver_.room = 0;
  EXPECT_THAT(chosen_sums({32, 33}), ::testing::Each(::testing::Gt(0)));
}

}  // namespace
}  // namespace sporkle::testing
#endif
