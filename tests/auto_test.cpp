// The device "auto", on a machine whose GPU is a stand-in. The chooser's tests make up their times.
#include <map>
#include <thread>

#include "backends/cpu/backend.hpp"
#include "ops/conv/validate.hpp"
#include "runtime/context.hpp"
#include "runtime/operation/signature.hpp"
#include "support/arrays.hpp"
#include "support/stand_in.hpp"
#include "support/temporary_folder.hpp"
#include "tune/probe/store.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Auto : public ::testing::Test {
 protected:
  Auto() {
    gpu_.info = {.id = "",
                 .name = "stand-in",
                 .driver = "",
                 .kind = DeviceKind::discrete_gpu,
                 .features = {},
                 .unusable_reason = ""};
    gpu_.capabilities.is_host = false;
    gpu_.capabilities.machine.cycles_per_second *= 100;
    gpu_.capabilities.machine.memory_bytes_per_second *= 100;
    restart();
  }

  // As a new process would: only the disk remembers.
  void restart() {
    const auto discover = [this](const hal::Options& /*options*/) {
      has_loaded_driver_ = true;
      return std::vector{gpu_};
    };
    const Warn warn = [this](std::string_view text) { warnings_.emplace_back(text); };
    has_loaded_driver_ = false;
    context_ = std::make_shared<detail::ContextState>(
        std::vector{cpu::backend(), hal::Backend{"gpu", discover}},
        hal::Options{.cache = std::make_shared<hal::DiskCache>(folder_.path(), warn)}, warn);
  }

  [[nodiscard]] Device automatic() const { return detail::Access::make(context_); }
  [[nodiscard]] Device named(const char* name) const {
    return context_->open(context_->registry().find(name));
  }

  [[nodiscard]] static detail::SharedSignature job(std::int64_t channels, std::int64_t size) {
    return std::make_shared<detail::ConvSignature>(
        conv::validate_layer(
            {.input = {1, channels, size, size}, .weights = {channels, channels, 3, 3}}),
        detail::OperationOptions{.weights = schedule::Weights::kept});
  }

  // How many of the calls went to each device, which takes the given seconds.
  // NOLINTNEXTLINE(*-nodiscard): some calls are made only for the chooser to see.
  std::map<std::string, int> call(const detail::Signature& signature, int calls, double on_cpu,
                                  double on_gpu) const {
    schedule::Chooser& chooser = context_->chooser();
    const schedule::Job job = signature.job();
    std::map<std::string, int> counts;
    for (int i = 0; i < calls; ++i) {
      const hal::Adapter& adapter = *chooser.choose(job).adapter;
      context_->open(adapter);
      chooser.saw_call(job, adapter, adapter.info.id == "cpu" ? on_cpu : on_gpu);
      ++counts[adapter.info.id];
    }
    return counts;
  }

  [[nodiscard]] Explanation weigh(const detail::Signature& signature,
                                  const schedule::Holds& holds = nullptr) const {
    schedule::Job job = signature.job();
    job.holds = holds;
    Explanation explanation;
    context_->chooser().home();
    const schedule::Pick pick = context_->chooser().choose(job);
    explanation.device = pick.adapter->info.id;
    explanation.devices = pick.forecasts;
    return explanation;
  }

  TemporaryFolder folder_;
  Faults faults_;
  hal::Adapter gpu_ = stand_in_adapter(faults_);
  bool has_loaded_driver_ = false;
  std::vector<std::string> warnings_;
  std::shared_ptr<detail::ContextState> context_;
  const Array input_ = random_array({1, 64, 40, 40}, 1);
  const Array weights_ = random_array({64, 64, 3, 3}, 2);
};

TEST_F(Auto, KeepsFloat64AwayFromAGpuThatLacksIt) {
  gpu_.capabilities.float64 = false;
  restart();
  const Array x = filled({1, 64, 64, 64}, 2, DType::float64);
  const Conv2d conv(automatic(), filled({64, 64, 1, 1}, 3));
  EXPECT_EQ(automatic().empty({1}).device(), named("gpu"));
  const Tensor tensor = automatic().tensor(x);
  EXPECT_EQ(tensor.device(), named("cpu"));
  EXPECT_THAT(floats(conv(tensor).read()), ::testing::Each(384));
  EXPECT_THAT(conv.explain(x.shape(), DType::float64).devices.back().refusal,
              HasSubstr("no float64"));
  EXPECT_THAT(floats(conv(x)), ::testing::Each(384));
}

TEST_F(Auto, LoadsNoDriverForASmallJob) {
  EXPECT_EQ(call(*job(1, 8), 1000, 3e-6, 1)["cpu"], 1000);
  const Conv2d conv(automatic(), weights_);
  EXPECT_TRUE(passes(conv.check(conv(input_), input_)));
  EXPECT_FALSE(has_loaded_driver_);
  EXPECT_THAT(conv.explain_last().device_reason, HasSubstr("no driver was loaded"));
}

TEST_F(Auto, PaysForAStartUpOnlyWhenTheJobIsLargeOrRepeats) {
  EXPECT_EQ(weigh(*job(512, 512)).device, "gpu:0");
  const auto medium = job(128, 64);
  EXPECT_EQ(call(*medium, 1, 1e-2, 1e-3)["cpu"], 1);
  call(*medium, 10, 1e-2, 1e-3);
  EXPECT_GT(call(*medium, 1000, 1e-2, 1e-3)["gpu:0"], 990);
}

TEST_F(Auto, MovesAJobThatNeverRepeatsItsSize) {
  int on_gpu = 0;
  for (std::int64_t size = 64; size < 164; ++size) {
    const double scale = static_cast<double>(size * size) / (64 * 64);
    on_gpu += call(*job(128, size), 1, 1e-2 * scale, 1e-3 * scale)["gpu:0"];
  }
  EXPECT_GT(on_gpu, 85);
}

TEST_F(Auto, WeighsANewSizeByScalingWhatItKnows) {
  int estimates = 0;
  const auto weigh_work = [&](double work) {
    const auto estimate = [&](auto&... /*device*/) {
      ++estimates;
      return schedule::Outlook{{.kernel_seconds = work}};
    };
    context_->chooser().home();
    return context_->chooser().choose({1, work, estimate}).forecasts.front().call_seconds;
  };
  for (int work = 1024; work < 2048; ++work) ASSERT_NEAR(weigh_work(work), work, 1e-3);
  EXPECT_EQ(estimates, 2);  // One for each device.
}

TEST_F(Auto, PaysNoStartUpForAShortLoop) {
  EXPECT_EQ(call(*job(32, 32), 10, 2e-4, 5e-5)["cpu"], 10);
}

TEST_F(Auto, InTheEndTriesEvenADeviceThatItHasLearnedToShun) {
  const auto medium = job(128, 64);
  call(*medium, 20, 1e-2, 5e-2);
  EXPECT_GT(call(*medium, 1000, 1e-2, 1e-3)["gpu:0"], 450);
}

TEST_F(Auto, MovesAJobThatOnlyBeginsSmallAndLearnsNoPaceFromIt) {
  const double before = weigh(*job(128, 64)).devices.front().call_seconds;
  const auto beginning = job(4, 8);
  schedule::Job whole = beginning->job();
  whole.is_partial = true;
  schedule::Chooser& chooser = context_->chooser();
  std::map<std::string, int> counts;
  for (int i = 0; i < 20; ++i) {
    const hal::Adapter& adapter = *chooser.choose(whole).adapter;
    context_->open(adapter);
    chooser.saw_call(whole, adapter, adapter.info.id == "cpu" ? 0.5 : 0.01);
    ++counts[adapter.info.id];
  }
  EXPECT_GT(counts["gpu:0"], 15);
  EXPECT_EQ(weigh(*job(128, 64)).devices.front().call_seconds, before);
}

TEST_F(Auto, LeavesAGpuThatTurnsOutSlowerThanTheCpu) {
  const auto medium = job(128, 64);
  EXPECT_EQ(call(*medium, 20, 1e-2, 5e-2)["gpu:0"], 3);
  EXPECT_GT(call(*medium, 1000, 1e-2, 5e-2)["cpu"], 995);
  EXPECT_EQ(weigh(*medium).devices.back().call_seconds, 5e-2);
}

TEST_F(Auto, GoesBackToADeviceThatWasOnlyBusy) {
  const auto medium = job(128, 64);
  call(*medium, 20, 1e-2, 2e-2);
  EXPECT_GT(call(*medium, 1000, 1e-2, 5e-3)["gpu:0"], 930);
}

TEST_F(Auto, GivesAnIdleDeviceTimeToWarmUp) {
  const auto small = job(64, 56);
  call(*small, 4000, 3e-4, 2e-4);
  // The CPU is tried again at call 4,096. Its first ten calls in a row are slower than the GPU's,
  // and the rest faster.
  int in_a_row = 0;
  for (int i = 0; i < 300; ++i) {
    const bool was_on_cpu = call(*small, 1, in_a_row < 10 ? 3e-4 : 1.5e-4, 2e-4).contains("cpu");
    in_a_row = was_on_cpu ? in_a_row + 1 : 0;
  }
  EXPECT_GT(in_a_row, 200);
}

TEST_F(Auto, EndsAShortJobsTrialAfterFifteenCalls) {
  const auto small = job(64, 56);
  call(*small, 4000, 2.5e-4, 2e-4);
  EXPECT_EQ(call(*small, 300, 2.5e-4, 2e-4)["cpu"], 15);
}

TEST_F(Auto, StaysOnADeviceThatIsSlowOnlyAfterAPause) {
  static_cast<void>(named("gpu"));
  const auto small = job(64, 56);
  call(*small, 5000, 1.5e-4, 2e-4);
  EXPECT_EQ(call(*small, 10, 3e-4, 2e-4)["cpu"], 10);
  EXPECT_GT(call(*small, 100, 3e-4, 2e-4)["gpu:0"], 90);
}

TEST_F(Auto, CorrectsItsPredictionsForOtherJobsAndProcesses) {
  const auto predicted = [&] { return weigh(*job(200, 64)).devices.back().call_seconds; };
  const double before = predicted();
  call(*job(128, 64), 20, 1, 0.5);
  restart();
  EXPECT_GT(predicted(), before * 1.2);
}

TEST_F(Auto, CountsWhatADeviceAlreadyHas) {
  const auto medium = job(128, 64);
  const auto start_up = [&](const schedule::Holds& holds) {
    return weigh(*medium, holds).devices.back().start_up_seconds;
  };
  EXPECT_GT(start_up(nullptr), 0.1);
  static_cast<void>(named("gpu"));
  EXPECT_THAT(start_up(nullptr), ::testing::AllOf(::testing::Gt(0), ::testing::Lt(1e-3)));
  EXPECT_EQ(start_up([](const hal::Adapter& /*adapter*/) { return true; }), 0);
}

TEST_F(Auto, KeepsTensorsOffAGpuThatTheProbeFoundSlow) {
  EXPECT_EQ(automatic().info().id, "gpu:0");
  Probe probe;
  probe.peak_gflops = probe.cores = probe.bandwidth_gbs = probe.upload_gbs = probe.download_gbs = 1;
  probing::store_probe(context_->cache(), tuning::device_key(gpu_.info, {}), probe);
  restart();
  EXPECT_EQ(automatic().empty({1}).device().info().id, "cpu");
}

TEST_F(Auto, ComputesTensorsWhereTheyAre) {
  const Conv2d conv(automatic(), weights_);
  for (const Device& device : {named("cpu"), named("gpu"), automatic()}) {
    const Tensor output = conv(device.tensor(input_));
    EXPECT_EQ(output.device(), device);
    EXPECT_EQ(conv.explain_last().device, device.info().id);
    EXPECT_TRUE(passes(conv.check(output.read(), input_)));
  }
  EXPECT_THAT([&] { conv(Device("cpu").tensor(input_)); }, throws("all tensors must be on gpu:0"));
}

TEST_F(Auto, ServesSeveralThreadsWhileItChangesDevice) {
  static_cast<void>(named("gpu"));
  const Conv2d conv(automatic(), weights_);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int call = 0; call < 4; ++call) {
        EXPECT_TRUE(passes(conv.check(conv(input_), input_)));
        EXPECT_EQ(conv.explain_last().devices.size(), 2);
      }
    });
  }
}

TEST_F(Auto, MovesAJobOffADeviceThatFails) {
  static_cast<void>(named("gpu"));
  faults_.is_lost = true;
  const Conv2d conv(automatic(), weights_);
  EXPECT_TRUE(passes(conv.check(conv(input_), input_)));
  EXPECT_EQ(conv.explain_last().device, "cpu");
  EXPECT_TRUE(passes(conv.check(conv2d(automatic(), input_, weights_), input_)));
  EXPECT_THAT(warnings_, ElementsAre("auto moves this job off gpu:0: the device was lost",
                                     "auto carries on without gpu:0: the device was lost"));
}

TEST_F(Auto, PutsNewTensorsElsewhereOnceItsHomeIsLost) {
  const Conv2d conv(automatic(), weights_);
  EXPECT_EQ(conv(automatic().tensor(input_)).device().info().id, "gpu:0");
  faults_.is_lost = true;
  const Tensor output = conv(automatic().tensor(input_));
  EXPECT_EQ(output.device().info().id, "cpu");
  EXPECT_TRUE(passes(conv.check(output.read(), input_)));
  EXPECT_THAT(warnings_, ElementsAre("auto carries on without gpu:0: the device was lost"));
}

TEST_F(Auto, GivesUpOnADeviceThatWillNotOpen) {
  schedule::Chooser& chooser = context_->chooser();
  EXPECT_TRUE(chooser.saw_failure(job(512, 512)->job(), chooser.home(), "no permission"));
  EXPECT_EQ(weigh(*job(256, 512)).devices.back().refusal, "no permission");
  EXPECT_EQ(automatic().info().id, "cpu");
}

TEST_F(Auto, PassesOverADeviceThatCannotHoldTheJob) {
  gpu_.capabilities.max_buffer_bytes = kMiB;
  const Explanation explanation = weigh(*job(512, 512));
  EXPECT_EQ(explanation.device, "cpu");
  EXPECT_THAT(explanation.devices.back().refusal, HasSubstr("holds at most 1"));
}

TEST_F(Auto, ReportsAnAlgorithmThatNoDeviceHas) {
  EXPECT_THAT([&] { conv2d(automatic(), input_, weights_, {}, {.algorithm = "magic"}); },
              throws("got 'magic'"));
}

TEST_F(Auto, TunesTheDeviceThatWillRunTheJob) {
  const Array tiny = random_array({1, 2, 5, 5}, 3);
  Conv2d conv(automatic(), random_array({2, 2, 3, 3}, 4));
  conv(tiny);
  conv.tune(tiny.shape());
  EXPECT_FALSE(conv.explain_last().tuned);
  EXPECT_FALSE(conv.explain_last().devices.empty());
  conv(tiny);
  EXPECT_EQ(conv.explain_last().device, "cpu");
  EXPECT_TRUE(conv.explain_last().tuned);
  conv(automatic().tensor(tiny));
  EXPECT_TRUE(conv.explain_last().tuned);
  conv(tiny, random_array({1, 2, 3, 3}, 5));  // With a residual it is another job.
  EXPECT_FALSE(conv.explain_last().tuned);
}

TEST_F(Auto, WeighsAKernelByItsLoops) {
  // The loop's exit is at once, which no prediction can know.
  const Kernel kernel = Kernel::from_source(automatic(), R"(
    elemental subroutine k(n, x)
      integer, intent(in) :: n
      real, intent(inout) :: x
      integer :: i
      do i = 1, n
        x = x + 1
        if (x > 0) exit
      end do
    end)",
                                            "k");
  const auto opens_gpu = [&](std::int64_t trips) {
    EXPECT_THAT(floats(kernel({{"n", trips}, {"x", filled({1000}, 1)}}).arrays.at("x")),
                ::testing::Each(2));
    return std::ranges::any_of(context_->open_devices(),
                               [](const Device& device) { return device.info().id == "gpu:0"; });
  };
  EXPECT_FALSE(opens_gpu(1));
  EXPECT_FALSE(has_loaded_driver_);
  EXPECT_TRUE(opens_gpu(1'000'000'000));
}

}  // namespace
}  // namespace sporkle::testing
