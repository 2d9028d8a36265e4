// What a GPU's first use finds out: its rating, how long its submissions take, and whether each of
// its kernels is right. The GPU is simulated, and so is its time.
#include <chrono>
#include <thread>

#include "backends/cpu/backend.hpp"
#include "core/interrupt.hpp"
#include "ops/attention/operation.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "ops/matmul/operation.hpp"
#include "runtime/context.hpp"
#include "runtime/slabs.hpp"
#include "schedule/backends.hpp"
#include "sporkle/interrupt.hpp"
#include "support/arrays.hpp"
#include "support/metered_gpu.hpp"
#include "support/temporary_folder.hpp"
#include "tune/measure.hpp"
#include "tune/probe/store.hpp"
#include "tune/probe/traffic.hpp"
#include "tune/shortlist.hpp"

namespace sporkle::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class FirstUse : public ::testing::TestWithParam<std::string> {
 protected:
  static constexpr double kLongestSeconds = 0.1;

  // As a new process would: only the disk remembers. The CPU has 16 threads of AVX-512.
  void restart() {
    const Warn warn = [this](std::string_view text) { warnings_.emplace_back(text); };
    const auto host = [](const hal::Options& options) {
      std::vector<hal::Adapter> adapters = cpu::backend().discover(options);
      adapters.front().capabilities.machine.cores = 16;
      adapters.front().capabilities.machine.lanes = 32;
      return adapters;
    };
    const auto gpu = [this](const hal::Options& /*options*/) {
      return std::vector{gpu_.adapter(GetParam())};
    };
    context_ = std::make_shared<detail::ContextState>(
        std::vector<hal::Backend>{{"cpu", host}, {"gpu", gpu}},
        hal::Options{.threads = 2, .cache = std::make_shared<hal::DiskCache>(cache_, warn)}, warn);
  }

  detail::ContextState& context() {
    if (!context_) restart();
    return *context_;
  }
  Device automatic() {
    context();
    return detail::Access::make(context_);
  }
  Device gpu() { return context().open(context().registry().find("gpu")); }
  const hal::Capabilities& rated() { return detail::runtime_of(gpu()).capabilities(); }
  std::string key() { return tuning::device_key(context().registry().find("gpu").info, {}); }

  void make_fast() {
    gpu_.kind = DeviceKind::discrete_gpu;
    gpu_.cores = 132;
    gpu_.states_cores = true;
    gpu_.flops = 6.5e13;
    gpu_.matrix_flops = 6.2e14;
    gpu_.bytes_per_second = 3e12;
  }

  // For a test that is not about the rating, which the disk then has already.
  void skip_the_rating() {
    probing::StoredRating stored;
    stored.add({.flops = gpu_.flops,
                .bytes_per_second = gpu_.bytes_per_second,
                .cores = as_double(gpu_.cores)});
    probing::store_rating(context().cache(), key(), stored);
  }

  // As a process would that starts when the stored rating is due.
  void age() {
    probing::StoredRating stored = engaged(probing::load_rating(context().cache(), key()));
    stored.measured_at -= std::chrono::hours(2);
    probing::store_rating(context().cache(), key(), stored);
    restart();
  }

  // Spoils the size-free launches in which that size is at least `least`.
  void spoil_from(const char* size, std::uint32_t least) {
    gpu_.spoils = [](const hal::GlslSource& /*source*/, std::size_t /*bytes*/) { return 16; };
    gpu_.may_spoil = [=](const hal::GlslSource& source, const hal::Launch& launch) {
      return constant_of(source, "SIZE_FREE") == 1 &&
             launch.parameters.at(static_cast<std::size_t>(constant_of(source, size))) >= least;
    };
  }

  // Of the algorithm's best kernel, as a new process would find it.
  std::string fault_of(const plan::Operation& operation, const char* algorithm, plan::Sizes sizes) {
    tuning::Tuner& tuner = detail::Access::state(gpu()).tuner;
    return tuning::Vetting(tuner.bench())
        .fault({operation, tuner.foresee(operation, algorithm).candidate, sizes});
  }

  // Where "auto" puts a call of so much arithmetic.
  std::string place(double flops) {
    const auto estimate = [=](const hal::Adapter& adapter, auto&... /*cache*/) {
      return schedule::Outlook{
          {.kernel_seconds = flops / adapter.capabilities.machine.peak_flops()}};
    };
    return context().choose({.form = 1, .work = flops, .estimate = estimate}).adapter->info.id;
  }

  // Runs a small layer at that width, and returns its configuration.
  static std::string expect_right(const Conv2d& conv, std::int64_t width = 23) {
    const Array input = random_array({3, 19, width, 8}, 1);
    EXPECT_TRUE(passes(conv.check(conv(input), input)));
    return conv.explain_last().choice.configuration;
  }
  Conv2d small_layer() {
    return {gpu(),
            random_array({40, 8, 3, 3}, 2),
            {},
            {.padding = 1, .layout = Layout::nhwc, .algorithm = "implicit-gemm"}};
  }

  TemporaryFolder folder_;
  std::filesystem::path cache_ = folder_.path();
  MeteredGpu gpu_;
  std::vector<std::string> warnings_;
  std::shared_ptr<detail::ContextState> context_;
};

std::vector<std::string> gpu_backends() {
  return {
#if SPORKLE_VULKAN
      "vulkan",
#endif
#if SPORKLE_OPENGL
      "opengl",
#endif
  };
}
INSTANTIATE_TEST_SUITE_P(, FirstUse, ::testing::ValuesIn(gpu_backends()),
                         [](const auto& each) { return each.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(FirstUse);

TEST_P(FirstUse, AutoRatesASlowGpuOnceAndStaysOnTheCpu) {
  EXPECT_EQ(place(1e9), "cpu");
  EXPECT_EQ(gpu_.openings, 0);
  EXPECT_EQ(place(1e14), "cpu");
  EXPECT_EQ(gpu_.ratings, 1);
  EXPECT_EQ(automatic().empty({1}).device().info().id, "cpu");
  EXPECT_NEAR(rated().machine.sustained_flops(), 1e10, 1e9);
  EXPECT_EQ(rated().machine.cores, 2);
  EXPECT_LT(gpu_.longest_submission, kLongestSeconds);
  EXPECT_LT(gpu_.busy_seconds, 0.5);

  restart();
  EXPECT_EQ(place(1e14), "cpu");
  EXPECT_EQ(automatic().info().id, "cpu");
  EXPECT_EQ(gpu_.openings, 1);
  EXPECT_THAT(warnings_, ElementsAre());
}

TEST_P(FirstUse, AutoGivesARealLayerToAFastGpuAndNotToASlowOne) {
  const auto reaches_the_gpu = [&] {
    gpu();
    const Conv2d conv(automatic(), random_array({64, 64, 5, 5}, 2), {}, {.padding = 2});
    const Array input = random_array({1, 64, 48, 48}, 1);
    for (int call = 0; call < 100; ++call) {
      static_cast<void>(conv(input));
      if (conv.explain_last().device != "cpu") return true;
    }
    return false;
  };
  EXPECT_FALSE(reaches_the_gpu());
  EXPECT_EQ(gpu_.ratings, 1);

  make_fast();
  skip_the_rating();
  restart();
  EXPECT_TRUE(reaches_the_gpu());
}

TEST_P(FirstUse, AutoFindsAFastGpuEvenIfItIsIdleAndNothingCanBeCached) {
  make_fast();
  gpu_.idle_seconds = 0.03;
  cache_ = "/dev/null/cache";
  EXPECT_EQ(place(1e14), "gpu:0");
  EXPECT_EQ(automatic().empty({1}).device().info().id, "gpu:0");
  EXPECT_NEAR(rated().machine.sustained_flops(), gpu_.flops, gpu_.flops / 10);
  EXPECT_EQ(gpu_.ratings, 1);
}

TEST_P(FirstUse, AGpuThatWasBusyIsRatedAgainAndItsBestStands) {
  skip_the_rating();
  make_fast();
  restart();
  EXPECT_EQ(automatic().info().id, "cpu");

  age();
  EXPECT_EQ(automatic().info().id, "gpu:0");
  gpu_.flops /= 1.5;
  age();
  EXPECT_GT(rated().machine.sustained_flops(), 6e13);
  age();
  gpu();
  EXPECT_EQ(gpu_.ratings, 2);
}

TEST_P(FirstUse, ARatingThatWasFarTooHighIsReplaced) {
  gpu_.flops = 1e13;
  skip_the_rating();
  gpu_.flops = 1e10;
  age();
  EXPECT_NEAR(rated().machine.sustained_flops(), 1e10, 1e9);
}

TEST_P(FirstUse, AWrongResultOutweighsAnEarlierRating) {
  probing::StoredRating stored;
  stored.add({.flops = 1e10, .bytes_per_second = 4e9, .matrix_flops = 8e10, .cores = 2});
  probing::store_rating(context().cache(), key(), stored);
  if (rated().matrix_units) {
    gpu_.wrong_probe = "probe_matrix";
    age();
    EXPECT_FALSE(rated().matrix_units);
    EXPECT_THAT(std::exchange(warnings_, {}), ElementsAre(HasSubstr("are not used")));
  }
  gpu_.wrong_probe = "probe_multiply_add";
  age();
  EXPECT_TRUE(rated().machine.is_unmeasured);
  EXPECT_THAT(warnings_, Contains(HasSubstr("is taken to be slow")));
}

TEST_P(FirstUse, AStuckClockGivesNoAbsurdRating) {
  gpu_.has_stuck_clock = true;
  EXPECT_LT(rated().machine.sustained_flops(), 1e15);
  EXPECT_FALSE(rated().machine.is_unmeasured);
}

TEST_P(FirstUse, MatricesAreUsedOnlyIfTheyAreFaster) {
  if (!gpu_.adapter(GetParam()).capabilities.matrix_units)
    GTEST_SKIP() << "the device has no matrices";
  const auto algorithm = [&] {
    const Conv2d conv(gpu(), random_array({64, 64, 1, 1}, 2, DType::float16), {},
                      {.layout = Layout::nhwc});
    const Array input = random_array({1, 24, 24, 64}, 1, DType::float16);
    EXPECT_TRUE(passes(conv.check(conv(input), input)));
    return conv.explain_last().choice.algorithm;
  };
  EXPECT_EQ(algorithm(), "implicit-gemm");
  EXPECT_EQ(gpu_.matrix_kernels, 0);
  EXPECT_THAT(gpu().info().features, ::testing::Not(Contains("matrix-units")));
  EXPECT_LT(gpu_.longest_submission, kLongestSeconds);

  gpu_.matrix_flops = 8 * gpu_.flops;
  context().cache().clear();
  restart();
  EXPECT_THAT(algorithm(), HasSubstr("matrix"));
  EXPECT_EQ(rated().machine.matrix_speedup, 8);
}

TEST_P(FirstUse, ARatingNeedsNoTimestamps) {
  const hal::Options options{.disabled = {hal::Feature::timer_queries}};
  hal::Adapter adapter =
      schedule::Registry(schedule::all_backends(options), options).find(GetParam());
  adapter.capabilities.machine = gpu_.adapter(GetParam()).capabilities.machine;
  adapter.capabilities.has_timestamps = false;
  adapter.info.kind = DeviceKind::gpu;
  const hal::Machine& machine = detail::runtime_of(context().open(adapter)).capabilities().machine;
  EXPECT_FALSE(machine.is_unmeasured);
  EXPECT_GT(machine.sustained_flops(), 0);
  EXPECT_THAT(warnings_, ElementsAre());
  context_.reset();
}

TEST_P(FirstUse, NoiseAndALowClockChangeNoChoice) {
  make_fast();
  const hal::Adapter typical = gpu_.adapter(GetParam());
  const auto choices = [&](double clock, double matrices, double memory) {
    hal::Adapter adapter = typical;
    probing::apply({.flops = gpu_.flops * clock,
                    .bytes_per_second = gpu_.bytes_per_second * memory,
                    .matrix_flops = gpu_.matrix_flops * clock * matrices},
                   adapter.info, adapter.capabilities);
    std::vector<std::string> labels;
    for (BenchLayer& layer : load_suite(SPORKLE_SOURCE_DIR "/bench/suites/resnet50.json")) {
      layer.dtype = DType::float16;
      const conv::Operation operation(conv::validate_layer(layer));
      labels.push_back(
          tuning::label(tuning::ranked(operation.proposals(adapter.capabilities), "", "", "")
                            .front()
                            .describe()));
    }
    return labels;
  };
  EXPECT_EQ(choices(0.2, 1.2, 0.3), choices(1, 1, 1));
  EXPECT_EQ(choices(1.1, 0.7, 1.4), choices(1, 1, 1));
}

// The kernels prove five times slower than the rating says, as if they spilled.
TEST_P(FirstUse, NoSubmissionOfALayerIsLongAtTenGigaflops) {
  skip_the_rating();
  gpu_.depth = 5 * 128;
  const Array weights = filled({128, 128, 1, 1}, 1);
  const Conv2d conv(gpu(), weights, {}, {.layout = Layout::nhwc, .algorithm = "implicit-gemm"});
  const Tensor input = gpu().tensor(filled({1, 100, 100, 128}, 2));
  for (int call = 0; call < 2; ++call) EXPECT_THAT(floats(conv(input).read()), Each(256));
  EXPECT_THAT(floats(gemm(gpu(), filled({40, 256, 128}, 1), filled({40, 128, 128}, 2))), Each(256));
  EXPECT_GT(gpu_.busy_seconds, 5 * kLongestSeconds);
  EXPECT_LT(gpu_.longest_submission, kLongestSeconds);
}

TEST_P(FirstUse, NoSubmissionOfTheTunerIsLong) {
  skip_the_rating();
  gpu_.depth = 12 * 64;
  tuning::Tuner& tuner = detail::Access::state(gpu()).tuner;
  const conv::Operation operation(
      conv::validate_layer({.input = {1, 64, 120, 120}, .weights = {64, 64, 1, 1}}));
  const tuning::Trial trial(tuner.bench().runtime, operation, *tuner.bench().threads);
  const auto plan = trial.plan(tuner.foresee(operation, "implicit-gemm").candidate);
  EXPECT_GT(tuning::Sampler(trial.runtime(), *plan, trial.operands()).next(), kLongestSeconds);
  EXPECT_LT(gpu_.longest_submission, kLongestSeconds);
}

TEST_P(FirstUse, NoSubmissionOfAModelOrTheProbeIsLong) {
  gpu_.bytes_per_second = 2e8;
  gpu_.thread_flops = 4000;
  skip_the_rating();
  const std::string path = SPORKLE_SOURCE_DIR "/examples/colours.onnx";
  const Model model(gpu(), path);
  const Array image = random_array({1, 3, 768, 768}, 1);
  const std::vector<float> edges =
      floats(Model(Device("cpu"), path).run({{"image", image}}).at("edges"));
  for (int call = 0; call < 2; ++call) {
    const std::vector<float> own = floats(model.run({{"image", image}}).at("edges"));
    EXPECT_TRUE(
        std::ranges::equal(own, edges, [](float a, float b) { return std::abs(a - b) < 1e-4F; }));
  }
  EXPECT_GT(gpu_.busy_seconds, 4 * kLongestSeconds);

  probing::Rig rig(detail::Access::state(gpu()).tuner.bench());
  Probe probe;
  probing::Traffic(rig).measure_copies(probe);
  EXPECT_NEAR(probe.bandwidth_gbs, 0.2, 0.02);
  EXPECT_LT(gpu_.longest_submission, kLongestSeconds);
}

TEST_P(FirstUse, NoCopyOfASlabIsLong) {
  gpu_.bytes_per_second = 1e9;
  skip_the_rating();
  hal::Adapter adapter = context().registry().find("gpu");
  adapter.capabilities.max_buffer_bytes = 60 * kMiB;
  adapter.capabilities.max_tensor_bytes = 61 * kMiB;
  {
    const Tensor output = context().open(adapter).empty({61, 1 << 18});
    EXPECT_TRUE(detail::run_in_slabs({output}, [](const auto& /*slabs*/) {}));
  }
  EXPECT_GT(gpu_.busy_seconds, kLongestSeconds);
  EXPECT_LT(gpu_.longest_submission, kLongestSeconds);
  context_.reset();
}

// No prediction can know how long a kernel's loops take, and that may change with its data.
TEST_P(FirstUse, AKernelIsCutByTheTimeThatItTakes) {
  skip_the_rating();
  const Kernel kernel = Kernel::from_source(gpu(), R"(
    elemental subroutine k(x)
      real, intent(inout) :: x
      x = x + 1
    end)",
                                            "k");
  const Tensor x = gpu().tensor(filled({1 << 18}, 0));
  const auto longest_of_a_call = [&] {
    gpu_.longest_submission = 0;
    static_cast<void>(kernel({{"x", x}}));
    gpu().synchronize();
    return gpu_.longest_submission.load();
  };
  gpu_.thread_flops = 5e4;
  for (int call = 0; call < 2; ++call) EXPECT_LT(longest_of_a_call(), kLongestSeconds);
  const int before = gpu_.submissions;
  EXPECT_GT(longest_of_a_call(), kLongestSeconds / 4);
  EXPECT_LT(gpu_.submissions - before, 40);

  // Nothing foretells a change that comes from the data alone, but one call reveals it.
  gpu_.thread_flops = 3e5;
  longest_of_a_call();
  for (int call = 0; call < 2; ++call) EXPECT_LT(longest_of_a_call(), kLongestSeconds);
  EXPECT_THAT(floats(x.read()), Each(6));
}

TEST_P(FirstUse, AKernelIsTimedForEachMagnitudeOfItsIntegers) {
  skip_the_rating();
  const Kernel kernel = Kernel::from_source(gpu(), R"(
    elemental subroutine k(x, limit)
      real, intent(inout) :: x
      integer, intent(in) :: limit
      do while (x < limit)
        x = x + 1
      end do
    end)",
                                            "k");
  const auto submissions_of = [&](int limit) {
    const Tensor x = gpu().tensor(filled({1 << 16}, static_cast<float>(limit - 2)));
    gpu_.thread_flops = limit;
    const int before = gpu_.submissions;
    static_cast<void>(kernel({{"x", x}, {"limit", limit}}));
    const int submissions = gpu_.submissions - before;
    EXPECT_THAT(floats(x.read()), Each(limit));
    return submissions;
  };
  for (const int limit : {20, 20, 200'000, 3, 200'001}) submissions_of(limit);
  EXPECT_GT(gpu_.busy_seconds, 10 * kLongestSeconds);
  EXPECT_LT(gpu_.longest_submission, kLongestSeconds);
  EXPECT_LE(submissions_of(21), 2);
}

// One thread's tile is wrong: the first, one deep inside, or the last, at the image's edge.
TEST_P(FirstUse, AKernelThatGetsOneTileWrongIsPassedOver) {
  skip_the_rating();
  constexpr std::size_t kQuads = std::size_t{3} * 19 * 23 * 40 / 4;
  const std::string best = expect_right(small_layer());
  for (const std::size_t quad : {std::size_t{0}, (kQuads * 3 / 5) + 7, kQuads - 1}) {
    context().cache().clear();
    warnings_.clear();
    restart();
    skip_the_rating();
    std::optional<hal::Constants> faulty;
    gpu_.spoils = [&](const hal::GlslSource& source, std::size_t /*bytes*/) {
      if (!faulty) faulty = source.constants;
      return source.constants == faulty ? std::optional(quad * 16) : std::nullopt;
    };
    EXPECT_NE(expect_right(small_layer()), best);
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr(best + " is set aside on gpu:0")));
    gpu_.spoils = nullptr;
  }
}

TEST_P(FirstUse, APassIsRememberedForThatKernelAlone) {
  skip_the_rating();
  const auto submissions_of = [&](std::int64_t width) {
    restart();
    const int before = gpu_.submissions;
    expect_right(small_layer(), width);
    return gpu_.submissions - before;
  };
  const int checked = submissions_of(23);
  const int remembered = submissions_of(23);
  EXPECT_LT(remembered, checked);
  EXPECT_GT(submissions_of(24), remembered);
}

// Scaled alike on every axis, this product would be checked with sums of 7 terms.
TEST_P(FirstUse, ASizeFreeKernelIsCheckedPastItsFirstStepAndItsFirstImage) {
  skip_the_rating();
  const matmul::Operation product({.batch = {1, 12},
                                   .m = 512,
                                   .n = 512,
                                   .k = 64,
                                   .a = matmul::Strides::dense(12, 512, 64, false),
                                   .b = matmul::Strides::dense(12, 64, 512, false)});
  for (const auto& [size, least] :
       {std::pair{"SIZE_K", 129U}, {"SIZE_M", 257U}, {"SIZE_N", 257U}}) {
    spoil_from(size, least);
    EXPECT_THAT(fault_of(product, "tiled", plan::Sizes::parameters), HasSubstr("wrong")) << size;
  }
  const conv::Operation layer(
      conv::validate_layer({.input = {1, 8, 40, 40}, .weights = {40, 8, 3, 3}}));
  spoil_from("SIZE_BATCH", 3);
  EXPECT_THAT(fault_of(layer, "implicit-gemm", plan::Sizes::parameters), HasSubstr("wrong"));

  gpu_.spoils = nullptr;
  EXPECT_EQ(fault_of(product, "tiled", plan::Sizes::parameters), "");
  EXPECT_EQ(fault_of(layer, "implicit-gemm", plan::Sizes::parameters), "");
}

TEST_P(FirstUse, SizeFreeAttentionIsCheckedWithManyQueriesKeysAndHeads) {
  skip_the_rating();
  attention::Problem step{.keys = 5, .depth = 16, .value_depth = 16};
  step.strides.fill({.row = 1, .column = 1});
  step.make_dense();
  step.align();
  const attention::Operation operation(step);
  std::array<std::int64_t, 3> most{};
  for (const auto& specimen : operation.specimens(1)) {
    EXPECT_TRUE(specimen->has_form_of(operation));
    std::ranges::transform(most, specimen->extents(), most.begin(), std::ranges::max);
  }
  EXPECT_THAT(most, ElementsAre(::testing::Ge(3), ::testing::Ge(200), ::testing::Ge(200)));
  EXPECT_EQ(fault_of(operation, "", plan::Sizes::parameters), "");
}

TEST_P(FirstUse, ACheckWithNoRoomFailsNoCallAndStillFindsAWrongKernel) {
  skip_the_rating();
  const Conv2d conv(gpu(), random_array({1024, 512, 1, 1}, 2), {}, {.algorithm = "implicit-gemm"});
  for (const std::int64_t width : {7, 8}) {
    const Array input = random_array({1, 512, 7, width}, 1);
    EXPECT_TRUE(passes(conv.check(conv(input), input)));
    detail::runtime_of(gpu()).trim();
    gpu_.most_bytes = kMiB;
  }
  EXPECT_THAT(warnings_, ElementsAre());

  const conv::Operation wide(
      conv::validate_layer({.input = {1, 512, 7, 7}, .weights = {2048, 512, 1, 1}}));
  gpu_.spoils = [](const hal::GlslSource& /*source*/, std::size_t /*bytes*/) { return 16; };
  EXPECT_THAT(fault_of(wide, "implicit-gemm", plan::Sizes::constants), HasSubstr("wrong"));
}

// The driver stands for any long step of a check, which ends only if its thread is interrupted.
TEST_P(FirstUse, TheChecksOfASecondSizeCanBeInterrupted) {
  skip_the_rating();
  const Conv2d conv = small_layer();
  expect_right(conv);
  std::atomic<bool> has_begun = false;
  std::atomic<bool> was_deaf = false;
  gpu_.on_compiling = [&] {
    has_begun = true;
    for (int tick = 0; tick < 2000 && !was_deaf; ++tick) {
      poll_for_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    was_deaf = true;
  };
  {
    const InterruptScope scope([&] {
      if (has_begun) throw std::logic_error("interrupted");
    });
    EXPECT_THROW(expect_right(conv, 30), std::logic_error);
  }
  EXPECT_FALSE(was_deaf);
  gpu_.on_compiling = nullptr;
  expect_right(conv, 30);
}

TEST_P(FirstUse, EitherFormOfAKernelStandsInForTheOther) {
  skip_the_rating();
  for (const std::int64_t size_free : {1, 0}) {
    context().cache().clear();
    warnings_.clear();
    restart();
    skip_the_rating();
    gpu_.spoils = nullptr;
    const Conv2d conv = small_layer();
    expect_right(conv);
    gpu_.spoils = [=](const hal::GlslSource& source, std::size_t /*bytes*/) {
      return constant_of(source, "SIZE_FREE") == size_free ? std::optional<std::size_t>(800)
                                                           : std::nullopt;
    };
    expect_right(conv, 30);
    // Recording specialises the size, as many calls would.
    const Array values = random_array({3, 19, 30, 8}, 3);
    const Tensor input = gpu().tensor(values);
    std::optional<Tensor> output;
    const Sequence sequence([&] { output = conv(input); });
    sequence.run();
    EXPECT_TRUE(passes(conv.check(engaged(output).read(), values)));
    EXPECT_THAT(warnings_, Contains(HasSubstr("is set aside")));
    EXPECT_EQ(warnings_.front().find("size-free") != std::string::npos, size_free == 1);
  }
}

}  // namespace
}  // namespace sporkle::testing
