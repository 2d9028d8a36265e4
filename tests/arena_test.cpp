// Plans whose bindings lie within larger buffers, and that share an arena.
#include <thread>

#include "plan/plan.hpp"
#include "schedule/backends.hpp"
#include "schedule/registry.hpp"
#include "support/adding.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

using Words = std::vector<std::uint32_t>;

class SharedArena : public ::testing::TestWithParam<TestDevice> {
 protected:
  // Every step is a submission of its own.
  hal::Adapter adapter() {
    hal::Adapter found = registry_.find(GetParam().name);
    found.capabilities.max_submission_seconds = 1;
    return found;
  }

  // Adds `added` to operand 0 three times, by way of the arena's last grain and of scratch memory.
  std::unique_ptr<plan::Plan> plan_of(std::size_t bytes, std::uint32_t added,
                                      plan::Slot output = 1) {
    hal::Parameters parameters{};
    parameters.fill(added);
    const hal::Capabilities& device = runtime_.capabilities();
    plan::Recipe recipe{.run = {adding(device, 0, plan::kArena + 1, parameters),
                                adding(device, plan::kArena + 1, plan::kScratch, parameters),
                                adding(device, plan::kScratch, output, parameters)},
                        .scratch_bytes = {hal::kBufferGrain},
                        .arena_bytes = {0, bytes}};
    recipe.run[0].offsets[1] = recipe.run[1].offsets[0] = bytes - hal::kBufferGrain;
    for (plan::Step& step : recipe.run) step.predicted_seconds = 0.9;
    return std::make_unique<plan::Plan>(runtime_, std::move(recipe), nullptr, nullptr, arena_);
  }

  hal::Lease filled(std::uint32_t value) {
    hal::Lease buffer = runtime_.allocate(hal::kBufferGrain, "an operand");
    const Words words(kAddedWords, value);
    runtime_.write(*buffer, {words, {std::ssize(words)}}, DType::uint32);
    return buffer;
  }

  void expect_all(const hal::Buffer& buffer, std::uint32_t value) {
    Words words(kAddedWords);
    runtime_.read(buffer, words.data(), hal::kBufferGrain);
    EXPECT_EQ(words, Words(kAddedWords, value));
  }

  hal::Options options_{.threads = 2};
  schedule::Registry registry_{schedule::all_backends(options_), options_};
  hal::Runtime runtime_{adapter()};
  std::shared_ptr<plan::Arena> arena_ = std::make_shared<plan::Arena>(runtime_);
  hal::Lease input_ = filled(100);
  hal::Lease output_ = filled(0);
  plan::Operands operands_{input_.get(), output_.get()};
};
SPORKLE_ON_EVERY_DEVICE(SharedArena);

class Launches : public DeviceTest {};
SPORKLE_ON_EVERY_DEVICE(Launches);

TEST_P(Launches, GetTheirOffsetsAndParameters) {
  expect_offsets_and_parameters_to_arrive(runtime_);
}

TEST_P(SharedArena, APlanHasAnyNumberOfOperands) {
  operands_.resize(5000);
  operands_.back() = std::exchange(operands_[1], nullptr);
  plan_of(kKiB, 1, operands_.size() - 1)->submit(operands_);
  expect_all(*output_, 103);
}

TEST_P(SharedArena, APlanRunsAgainAfterTheArenaHasGrownOrBeenGivenUp) {
  const auto small = plan_of(kMiB, 1);
  small->submit(operands_);
  const auto large = plan_of(4 * kMiB, 2);
  for (int round = 0; round < 2; ++round) {
    large->submit(operands_);
    expect_all(*output_, 106);
    small->submit(operands_);
    runtime_.caches().release();
    expect_all(*output_, 103);
  }
}

TEST_P(SharedArena, ARecordingKeepsTheMemoryThatItNames) {
  const auto small = plan_of(kMiB, 1);
  std::unique_ptr<hal::Replay> replay;
  {
    hal::CommandList commands = runtime_.command_list();
    small->record(commands, operands_);
    replay = runtime_.record(commands);
  }
  const std::weak_ptr<const hal::Buffer> block = arena_->reserve({})->buffers.back();
  plan_of(4 * kMiB, 2)->submit(operands_);
  ASSERT_FALSE(block.expired());
  replay->submit();
  expect_all(*output_, 103);
  replay = nullptr;
  EXPECT_TRUE(block.expired());
}

TEST_P(SharedArena, ThreadsTakeTurnsWhileItGrows) {
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (std::uint32_t added = 1; added <= 3; ++added) {
    threads.emplace_back([this, added] {
      const hal::Lease output = filled(0);
      for (std::size_t size = 1; size <= 30; ++size) {
        plan_of(size * 16 * kKiB, added)->submit(plan::Operands{input_.get(), output.get()});
        expect_all(*output, 100 + (3 * added));
        if (size % 10 == added) runtime_.caches().release();
      }
    });
  }
}

TEST_P(SharedArena, NewParametersCompileNothing) {
  const auto program = [&] {
    return runtime_.compile(adding(runtime_.capabilities(), 0, 1, {}).source);
  };
  const auto first = program();
  const std::int64_t compiled = runtime_.shaders_compiled();
  for (std::uint32_t added = 0; added < 20; ++added) {
    plan_of(kKiB, added)->submit(operands_);
    expect_all(*output_, 100 + (3 * added));
  }
  EXPECT_EQ(runtime_.shaders_compiled(), compiled);
  EXPECT_TRUE(runtime_.capabilities().is_host || program() == first);
}

}  // namespace
}  // namespace sporkle::testing
