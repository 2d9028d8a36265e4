// How an executable's shapes are bound: which are specialised, when, and on which thread.
#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "core/interrupt.hpp"
#include "runtime/plan_cache.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/simulated_gpu.hpp"
#include "support/stand_in.hpp"

namespace sporkle::testing {
namespace {

using detail::PlanCache;
using ::testing::ElementsAre;

void wait_for_background(const Device& device) {
  std::promise<void> done;
  detail::Background& background = detail::Access::state(device).background;
  background.post(&done, [&] { done.set_value(); });
  done.get_future().wait();
  background.cancel(&done);
}

struct SizeKey final : detail::PlanKey {
  SizeKey(int given, std::string kind) : size(given), name(std::move(kind)) {}

  [[nodiscard]] bool equals(const PlanKey& other) const override {
    const auto& alike = static_cast<const SizeKey&>(other);
    return size == alike.size && name == alike.name;
  }
  [[nodiscard]] std::string form() const override { return name; }

  int size;
  std::string name;
};

// Tells how it was bound in its explanation's reason.
struct TellingPrepared final : detail::Prepared {
  explicit TellingPrepared(std::atomic<int>& count) : binds(count) {}

  Binding bind(const detail::PlanKey& /*key*/, plan::Sizes sizes) override {
    ++binds;
    std::string how = sizes == plan::Sizes::constants ? "constants" : "parameters";
    if (std::this_thread::get_id() != caller) how += " in the background";
    return {{}, std::make_shared<Explanation>(Explanation{"", {}, how, {}})};
  }

  std::atomic<int>& binds;
  std::thread::id caller = std::this_thread::get_id();
};

class Shapes : public DeviceTest {
 protected:
  std::string call(int size, int times = 1, const std::string& form = "") {
    std::string how;
    for (int count = 0; count < times; ++count)
      how = plans_.find(std::make_shared<SizeKey>(size, form), detail::FaultReader::call)
                ->explanation->reason;
    return how;
  }

  std::atomic<int> binds_ = 0;
  PlanCache plans_{detail::Access::state(device_),
                   [this] { return std::make_shared<TellingPrepared>(binds_); }};
};
SPORKLE_ON_EVERY_DEVICE(Shapes);

TEST_P(Shapes, OnlyTheFirstOfEachFormIsSpecialisedAtOnce) {
  const std::vector how{call(1), call(2), call(1), call(2, 1, "other"), call(3, 1, "other")};
  EXPECT_THAT(how, ElementsAre("constants", "parameters", "constants", "constants", "parameters"));
  EXPECT_EQ(binds_, 4);
  for (int size = 10; size < 50; ++size) call(size);
  EXPECT_EQ(call(1), "constants");  // Its shaders are still compiled.
}

TEST_P(Shapes, OneThatKeepsComingBackIsSpecialisedInTheBackground) {
  call(1);
  call(2, PlanCache::kCallsToSpecialise - 1);
  wait_for_background(device_);
  EXPECT_EQ(call(2), "parameters");
  wait_for_background(device_);
  EXPECT_EQ(call(2),
            runtime_.capabilities().is_host ? "parameters" : "constants in the background");
  EXPECT_EQ(binds_, runtime_.capabilities().is_host ? 2 : 3);
}

TEST_P(Shapes, OneThatIsToBeReplayedIsSpecialisedAtOnce) {
  call(1);
  const auto bound =
      plans_.find_specialised(std::make_shared<SizeKey>(2, ""), detail::FaultReader::later_wait);
  EXPECT_EQ(bound->explanation->reason,
            runtime_.capabilities().is_host ? "parameters" : "constants");
}

TEST_P(Shapes, ManyThatEachComeAFewTimesAreNot) {
  call(0);
  for (int round = 0; round < 10; ++round) {
    for (int size = 1; size <= 200; ++size) ASSERT_EQ(call(size, 10), "parameters");
  }
  wait_for_background(device_);
  EXPECT_EQ(binds_, 1 + (10 * 200));
}

TEST_P(Shapes, ThoseThatTakeTurnsAreSoonAllKept) {
  const auto take_turns = [&] {
    for (int size = 1; std::cmp_less_equal(size, PlanCache::kShapes); ++size) call(size);
  };
  take_turns();
  take_turns();
  binds_ = 0;
  take_turns();
  take_turns();
  EXPECT_EQ(binds_, 0);
}

TEST_P(Shapes, OneThatDoesNotComeBackSoonPassesItsMemoryOn) {
  call(0);
  const std::weak_ptr once =
      plans_.find(std::make_shared<SizeKey>(1, ""), detail::FaultReader::call);
  for (int size = 2; std::cmp_less(size, 2 + PlanCache::kNewShapes); ++size) call(size);
  EXPECT_TRUE(once.expired());
}

TEST_P(Shapes, AfterTuningTheNextIsTheFirst) {
  call(1);
  call(2);
  plans_.forget_choices();
  EXPECT_EQ(call(2), "constants");
  EXPECT_EQ(call(1), "parameters");
}

TEST_P(Shapes, AreGivenUpWhenMemoryRunsOut) {
  const std::weak_ptr kept =
      plans_.find(std::make_shared<SizeKey>(1, ""), detail::FaultReader::call);
  EXPECT_FALSE(kept.expired());
  runtime_.caches().release();
  EXPECT_TRUE(kept.expired());
}

TEST_P(Shapes, ALayerKeepsItsBitsAndItsPackingWhenItIsSpecialised) {
  const Conv2d conv(device_, random_array({8, 4, 3, 3}, 1), random_array({8}, 2), {.padding = 1});
  conv(random_array({1, 4, 6, 6}, 3));
  const Array input = random_array({1, 4, 7, 5}, 4);
  const Array first = conv(input);
  EXPECT_TRUE(passes(conv.check(first, input)));
  EXPECT_FALSE(conv.explain_last().alternatives.empty());
  const std::int64_t packed = runtime_.weights_packed();
  for (int count = 0; count < PlanCache::kCallsToSpecialise; ++count) conv(input);
  wait_for_background(device_);
  EXPECT_EQ(floats(conv(input)), floats(first));
  EXPECT_EQ(runtime_.weights_packed(), packed);
}

TEST_P(Shapes, CallsWhoseWeightsComeWithThemStopCompiling) {
  const Array weights = filled({4, 3, 3, 3}, 1);
  const auto run = [&](std::int64_t size) {
    ASSERT_THAT(floats(conv2d(device_, filled({1, 3, 3 + (size % 7), 3 + size}, 1), weights)),
                ::testing::Each(27));
    const std::int64_t sum = 20 + (size % 31);
    ASSERT_THAT(
        floats(gemm(device_, filled({20 + size, sum}, 1), filled({sum, 20 + (size % 23)}, 1))),
        ::testing::Each(sum));
  };
  for (std::int64_t size = 0; size < 3; ++size) run(size);
  const std::int64_t shaders = device_.shaders_compiled();
  for (std::int64_t size = 3; size < 200; ++size) run(size);
  wait_for_background(device_);
  EXPECT_EQ(device_.shaders_compiled(), shaders);
}

TEST_P(Shapes, ALayerMayGoWhileItIsBeingSpecialised) {
  const Tensor input = device_.tensor(filled({1, 3, 5, 9}, 1));
  std::optional<Tensor> output;
  {
    const Conv2d conv(device_, filled({2, 3, 1, 1}, 1));
    conv(filled({1, 3, 2, 2}, 1));
    for (int count = 0; count < PlanCache::kCallsToSpecialise; ++count) output = conv(input);
  }
  EXPECT_THAT(floats(output->read()), ::testing::Each(3));
}

TEST(LayerWeights, ArePackedAgainAfterACallThatFailedToPackThem) {
  Faults faults;
  const Device device = open_alone(stand_in_adapter(faults));
  const Array input = random_array({1, 16, 12, 12}, 1);
  Conv2d(device, random_array({16, 16, 3, 3}, 2))(input);  // Its algorithm is then vetted.
  const Conv2d conv(device, random_array({16, 16, 3, 3}, 3));
  faults.is_lost = true;
  EXPECT_THAT([&] { conv(input); }, throws<DeviceError>("lost"));
  faults.is_lost = false;
  EXPECT_TRUE(passes(conv.check(conv(input), input)));
}

TEST(Background, CancellingInterruptsTheOwnersTaskAndDropsItsOthers) {
  detail::Background background;
  const int owner = 0;
  std::promise<void> begun;
  std::promise<void> other;
  bool ran_second = false;
  background.post(&owner, [&] {
    begun.set_value();
    while (true) poll_for_interrupt();
  });
  background.post(&owner, [&] { ran_second = true; });
  background.post(&other, [&] { other.set_value(); });
  begun.get_future().wait();
  background.cancel(&owner);
  other.get_future().wait();
  background.cancel(&other);
  EXPECT_FALSE(ran_second);
}

TEST(BackgroundDeathTest, ExitWaitsForTheRunningTask) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_meanwhile = [] {
    detail::Background background;
    std::promise<void> begun;
    background.post(&begun, [&] {
      begun.set_value();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      static_cast<void>(std::fputs("finished", stderr));
    });
    begun.get_future().wait();
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(exit_meanwhile(), ::testing::ExitedWithCode(0), "finished");
}

}  // namespace
}  // namespace sporkle::testing
