// The tuner on the real CPU backend, behind a driver that can be made to lie.
#include "tune/tuner.hpp"

#include "ops/conv/cpu/simd.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "support/arrays.hpp"
#include "support/stand_in.hpp"
#include "support/temporary_folder.hpp"
#include "tune/trial.hpp"

namespace sporkle::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Tuner : public ::testing::Test {
 protected:
  Tuner() { restart(); }

  // As a new process would: only the disk remembers.
  void restart(const std::string& driver = "1.0") {
    hal::Adapter adapter = stand_in_adapter(faults_);
    adapter.info.driver = driver;
    adapter.capabilities.is_host = false;  // Or it would have no driver to check.
    const Warn warn = [this](std::string_view text) { warnings_.emplace_back(text); };
    tuner_.reset();
    runtime_ = std::make_unique<hal::Runtime>(adapter);
    tuner_ = std::make_unique<tuning::Tuner>(tuning::Workbench{
        *runtime_, threads_, std::make_shared<hal::DiskCache>(cache_, warn), warn});
  }

  TuneResult tune(int heats = 100) {
    return tuner_->tune(operation_, "", [&](double /*done*/) { return heats-- > 0; });
  }
  Explanation explain() { return tuner_->choose(operation_, "").explanation; }
  ::testing::AssertionResult choice_is_right() {
    return passes(tuning::Trial(*runtime_, operation_, *threads_)
                      .check(tuner_->choose(operation_, "").candidate));
  }

  // Of the kernels that apply, only the implicit GEMM needs more than a few lines of scratch
  // memory.
  void break_implicit_gemm() {
    faults_.miscompiles = [](const hal::NativeKernel& kernel) {
      return kernel.scratch_bytes() > kKiB;
    };
  }

  TemporaryFolder folder_;
  std::filesystem::path cache_ = folder_.path();
  Faults faults_;
  std::vector<std::string> warnings_;
  std::shared_ptr<ThreadPool> threads_ = std::make_shared<ThreadPool>(1);
  std::unique_ptr<hal::Runtime> runtime_;
  std::unique_ptr<tuning::Tuner> tuner_;
  conv::Operation operation_{conv::validate_layer(
      {.input = {1, 16, 30, 30}, .weights = {64, 16, 3, 2}, .options = {.layout = Layout::nhwc}})};
};

TEST_F(Tuner, RemembersItsWinnerAndMeasuresNothingTwice) {
  EXPECT_FALSE(explain().tuned);
  const TuneResult first = tune();
  EXPECT_TRUE(first.complete);
  EXPECT_GT(first.measured, 8);
  restart();
  EXPECT_TRUE(explain().tuned);
  EXPECT_EQ(explain().choice.configuration, first.choice.configuration);
  EXPECT_TRUE(tuner_->choose(operation_, first.choice.algorithm).explanation.tuned);
  const TuneResult again = tune();
  EXPECT_EQ(again.measured, 0);
  EXPECT_EQ(again.seconds, first.seconds);
  restart("2.0");
  EXPECT_FALSE(explain().tuned);
  EXPECT_THAT(warnings_, ElementsAre());
}

TEST_F(Tuner, KeepsWhatItFoundWhenStoppedAndGoesOnFromThere) {
  EXPECT_EQ(tune(0).seconds, 0);
  const TuneResult stopped = tune(1);
  EXPECT_FALSE(stopped.complete);
  restart();
  EXPECT_TRUE(explain().tuned);
  const int rest = tune().measured;
  restart("2.0");
  EXPECT_EQ(tune().measured, stopped.measured + rest);
}

TEST_F(Tuner, KeepsResultsInMemoryIfTheDiskWillNot) {
  cache_ = "/dev/null/cache";
  restart();
  EXPECT_FALSE(tune().saved);
  EXPECT_TRUE(explain().tuned);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("cannot be used")));
}

TEST_F(Tuner, TunesAnAlgorithmWhoseKernelsHaveDifferentParameters) {
  const conv::Operation depthwise(
      conv::validate_layer({.input = {1, 32, 20, 20},
                            .weights = {32, 1, 5, 5},
                            .options = {.groups = 32, .layout = Layout::nhwc}}));
  const TuneResult result = tuner_->tune(depthwise, "", [](double /*done*/) { return true; });
  EXPECT_TRUE(result.complete);
  EXPECT_EQ(result.choice.algorithm, "depthwise");
}

TEST_F(Tuner, AWrongCandidateCannotWin) {
  const plan::Recipe untuned =
      operation_.recipe(tuner_->choose(operation_, "").candidate, runtime_->capabilities());
  const std::size_t its_scratch =
      std::get<hal::NativeSource>(untuned.run.front().source)->scratch_bytes();
  faults_.miscompiles = [=](const hal::NativeKernel& kernel) {
    return kernel.scratch_bytes() == its_scratch;
  };
  ASSERT_FALSE(choice_is_right());
  tune();
  EXPECT_TRUE(choice_is_right());
  EXPECT_THAT(warnings_, Contains(HasSubstr("gave a wrong result on cpu, and cannot win")));
}

TEST_F(Tuner, AnAlgorithmThatTheDriverGetsWrongIsSetAsideAtFirstUse) {
  break_implicit_gemm();
  EXPECT_EQ(explain().choice.algorithm, "naive");
  EXPECT_THAT(explain().alternatives.front().refusal, HasSubstr("wrong result"));
  EXPECT_TRUE(choice_is_right());
  EXPECT_THAT(warnings_, ::testing::AllOf(::testing::SizeIs(3),
                                          ::testing::Each(HasSubstr("is set aside on cpu"))));
  EXPECT_THAT([&] { tuner_->choose(operation_, "implicit-gemm"); },
              throws<DeviceError>("wrong result"));
}

TEST_F(Tuner, APassHoldsForOneDriverOnly) {
  EXPECT_EQ(explain().choice.algorithm, "implicit-gemm");
  break_implicit_gemm();
  restart();
  EXPECT_EQ(explain().choice.algorithm, "implicit-gemm");
  restart("2.0");
  EXPECT_EQ(explain().choice.algorithm, "naive");
}

TEST_F(Tuner, FailsRatherThanBeWrongIfEveryAlgorithmIs) {
  faults_.miscompiles = [](const hal::NativeKernel& /*kernel*/) { return true; };
  EXPECT_THAT([&] { explain(); }, throws<DeviceError>("no algorithm can run it on cpu"));
}

// A stored winner counts only if it is still a candidate. Version 0.4.0 could store these.
TEST_F(Tuner, OffersTheWinnersOfEarlierReleases) {
  hal::Capabilities cpu;
  cpu.code = hal::Code::native;
  if (conv::simd_kernels(cpu.simd).lanes != 4) GTEST_SKIP() << "they are for vectors of four";
  cpu.machine.near_bytes = 32 * kKiB;
  cpu.machine.private_bytes = 512 * kKiB;
  const auto offers = [&](const BenchLayer& layer, const std::string& winner) {
    for (const plan::Proposal& proposal :
         conv::Operation(conv::validate_layer(layer)).proposals(cpu)) {
      for (const plan::Candidate& candidate : proposal.candidates) {
        if (tuning::label(candidate.describe()) == winner) return true;
      }
    }
    return false;
  };
  EXPECT_TRUE(offers({.input = {1, 1024, 14, 14},
                      .weights = {256, 1024, 1, 1},
                      .options = {.layout = Layout::nhwc}},
                     "implicit-gemm height=1 width=18 vectors=2 panels=4 channels=256"));
  EXPECT_TRUE(offers({.input = {1, 64, 58, 58}, .weights = {64, 64, 3, 3}},
                     "winograd tile=2 height=4 width=28 vectors=2 panels=4"));
  EXPECT_TRUE(
      offers({.input = {1, 256, 30, 30}, .weights = {256, 8, 3, 3}, .options = {.groups = 32}},
             "grouped height=14 width=28 bundles=1"));
}

// Users' stored results are found by this spelling.
TEST_F(Tuner, SpellsAJobAsEveryReleaseHas) {
  EXPECT_EQ(
      conv::Operation(conv::validate_layer({.input = {1, 16, 30, 30}, .weights = {64, 16, 3, 3}}))
          .key(),
      "conv n=1 g=1 c=16 k=64 y=30>28,k3,s1,d1,p0 x=30>28,k3,s1,d1,p0 nchw>nchw float32 "
      "weights=float32 bias=none residual=false none strict");
}

}  // namespace
}  // namespace sporkle::testing
