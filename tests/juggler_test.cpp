// Overlap, sharing, errors and cancellation, on simulated GPUs.
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "backends/cpu/backend.hpp"
#include "runtime/context.hpp"
#include "support/arrays.hpp"
#include "support/simulated_gpu.hpp"
#include "support/temporary_folder.hpp"

namespace sporkle::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Field;
using ::testing::Optional;
using ::testing::Throws;

template <class Exception>
auto throws_at(std::int64_t batch, const std::string& text) {
  return Throws<Exception>(
      AllOf(Field(&Error::batch, Optional(batch)),
            ::testing::Property(&std::exception::what,
                                AllOf(::testing::StartsWith("batch " + std::to_string(batch)),
                                      ::testing::HasSubstr(text)))));
}

// Batch n is all n, and the convolution doubles it.
class Juggling : public ::testing::Test {
 protected:
  static Conv2d doubler(const Device& device) { return {device, filled({1, 1, 1, 1}, 2)}; }

  void push(const Stream& stream) {
    stream.push(filled(shape_, static_cast<float>(produced_)));
    ++produced_;
  }

  void consume(const Stream::Result& result) {
    EXPECT_THAT(result.values<float>(), ::testing::Each(2 * result.batch()));
    consumed_.push_back(result.batch());
  }

  void take(const Stream& stream) {
    const std::optional<Stream::Result> result = stream.next();
    ASSERT_TRUE(result);
    consume(*result);
  }

  // `before` is called with each batch's number before it is produced.
  void run(
      const Stream& stream, std::int64_t batches,
      const std::function<void(std::int64_t)>& before = [](std::int64_t) {}) {
    stream.run(
        [&] {
          before(produced_);
          push(stream);
          return produced_ < batches;
        },
        [&](const Stream::Result& result) { consume(result); });
  }

  void expect_consumed(std::int64_t batches) const {
    EXPECT_TRUE(std::ranges::equal(consumed_, std::views::iota(std::int64_t{0}, batches)))
        << ::testing::PrintToString(consumed_);
  }

  Shape shape_{2, 1, 4, 4};
  std::int64_t produced_ = 0;
  std::vector<std::int64_t> consumed_;
  SimulatedGpu gpu_{200us, 200us, 200us};
  Device device_ = open_alone(gpu_.adapter());
  Conv2d conv_ = doubler(device_);
};

TEST_F(Juggling, UploadsLaterBatchesWhileAnEarlierOneComputes) {
  const Stream stream = conv_.stream({.depth = 3});
  for (int batch = 0; batch < 3; ++batch) push(stream);
  for (int batch = 0; batch < 3; ++batch) take(stream);
  gpu_.is_stalled = true;
  for (int batch = 0; batch < 3; ++batch) push(stream);
  const auto& uploads = gpu_.finished[static_cast<std::size_t>(hal::Queue::upload)];
  for (int waits = 0; uploads < 6 && waits < 10'000; ++waits) std::this_thread::sleep_for(1ms);
  EXPECT_EQ(uploads, 6);
  EXPECT_EQ(gpu_.finished[static_cast<std::size_t>(hal::Queue::download)], 3);
  gpu_.is_stalled = false;
  for (int batch = 0; batch < 3; ++batch) take(stream);
  expect_consumed(6);
}

TEST_F(Juggling, DoesNotUploadIntoPooledMemoryThatEarlierWorkStillReads) {
  const Stream stream = conv_.stream();
  std::optional<Tensor> input = device_.tensor(filled(shape_, 7));
  conv_(*input).wait();
  gpu_.is_stalled = true;
  const Tensor output = conv_(*input);
  input.reset();
  push(stream);
  std::this_thread::sleep_for(20ms);
  gpu_.is_stalled = false;
  take(stream);
  EXPECT_THAT(floats(output.read()), ::testing::Each(14));
}

TEST_F(Juggling, BackPressureBoundsTheBatchesUnderWay) {
  const Stream stream = conv_.stream({.depth = 3});
  for (int batch = 0; batch < 3; ++batch) push(stream);
  EXPECT_FALSE(stream.has_room());
  EXPECT_THAT([&] { push(stream); }, throws_at<InputError>(3, "no room"));
  std::optional<Stream::Result> held = stream.next();
  EXPECT_FALSE(stream.has_room());
  EXPECT_THAT([&] { run(stream, 5); }, throws("is held"));
  held.reset();
  EXPECT_TRUE(stream.has_room());
  static_cast<void>(stream.acquire(shape_));
  EXPECT_TRUE(stream.has_room());
}

TEST_F(Juggling, TakesMoreSlotsWhereStagesTakeSimilarTimes) {
  SimulatedGpu even{5ms, 5ms, 5ms};
  const Stream stream = doubler(open_alone(even.adapter())).stream();
  run(stream, 20);
  EXPECT_GE(stream.shares().front().slots, 4);
}

TEST_F(Juggling, SharesFollowSpeed) {
  SimulatedGpu fast{.compute = 10ms};
  SimulatedGpu slow{.compute = 30ms};
  const Stream stream =
      conv_.stream({.devices = {open_alone(slow.adapter()), open_alone(fast.adapter())}});
  run(stream, 120);
  expect_consumed(120);
  EXPECT_NEAR(stream.shares().front().batches, 30, 10);
}

TEST_F(Juggling, ADeviceThatFailsNamesItsBatchAfterTheEarlierResults) {
  const Stream stream = conv_.stream({.depth = 4});
  EXPECT_THAT([&] { run(stream, 20, [&](std::int64_t batch) { gpu_.is_lost = batch >= 6; }); },
              throws_at<DeviceError>(6, "the device was lost"));
  expect_consumed(6);
}

TEST_F(Juggling, GoesOnAfterAFailureWithWhatAnotherDeviceFinished) {
  SimulatedGpu other{200us, 200us, 200us};
  const Stream stream = conv_.stream({.devices = {device_, open_alone(other.adapter())}});
  Stream::Slot slot = stream.acquire(shape_);
  gpu_.is_lost = other.is_lost = true;
  slot.submit();
  gpu_.is_lost = other.is_lost = false;
  EXPECT_THAT([&] { static_cast<void>(stream.next()); }, throws_at<DeviceError>(0, "lost"));
  produced_ = 1;
  run(stream, 10);
  EXPECT_EQ(consumed_.size(), 9);
  EXPECT_EQ(std::min(stream.shares().front().batches, stream.shares().back().batches), 1);
}

TEST_F(Juggling, AProducersErrorComesAfterTheEarlierResults) {
  const auto misshape = [&](std::int64_t batch) { shape_[1] = batch == 5 ? 2 : 1; };
  EXPECT_THAT([&] { run(conv_.stream(), 20, misshape); },
              throws_at<InputError>(5, "need an input of 1 channel"));
  expect_consumed(5);
  EXPECT_THROW(run(conv_.stream(), 20, [](std::int64_t) { throw std::range_error("mine"); }),
               std::range_error);
}

TEST_F(Juggling, AConsumersErrorLeavesTheLaterResultsToBeTaken) {
  const Stream stream = conv_.stream({.depth = 3});
  for (int batch = 0; batch < 3; ++batch) push(stream);
  const auto refuse = [](const Stream::Result&) { throw DeviceError("the disk is full"); };
  EXPECT_THAT([&] { stream.run([] { return false; }, refuse); }, throws_at<DeviceError>(0, "full"));
  take(stream);
  take(stream);
  EXPECT_THAT(consumed_, ::testing::ElementsAre(1, 2));
  EXPECT_FALSE(stream.next());
}

TEST_F(Juggling, CancellationDeliversWhatWasSubmitted) {
  const Stream stream = conv_.stream();
  const auto cancel = [&](std::int64_t batch) {
    if (batch == 7) std::jthread([&] { stream.cancel(); }).join();
  };
  EXPECT_THAT([&] { run(stream, 20, cancel); }, throws_at<CancelledError>(7, "cancelled"));
  expect_consumed(7);
  EXPECT_THAT([&] { static_cast<void>(stream.next()); }, throws_at<CancelledError>(7, "cancelled"));
}

TEST_F(Juggling, AProducerThatHoardsSlotsIsToldSo) {
  const Stream stream = conv_.stream({.depth = 2});
  std::vector<Stream::Slot> hoard;
  const auto produce = [&] {
    hoard.push_back(stream.acquire(shape_));
    return true;
  };
  EXPECT_THAT([&] { stream.run(produce, [](const Stream::Result&) {}); }, throws("no room"));
}

TEST_F(Juggling, ResultsAndSlotsOutliveTheirStreamAndOperator) {
  std::optional<Stream> stream = doubler(device_).stream({.depth = 3});
  push(*stream);
  push(*stream);
  const Stream::Slot slot = stream->acquire(shape_);
  const std::optional<Stream::Result> result = stream->next();
  stream.reset();
  ASSERT_TRUE(result);
  consume(*result);
}

TEST_F(Juggling, RefusesMisuse) {
  EXPECT_THAT([&] { static_cast<void>(conv_.stream({.depth = -1})); }, throws("from 1 to 64"));
  EXPECT_THAT(([&] { static_cast<void>(conv_.stream({.devices = {device_, device_}})); }),
              throws("twice"));
  const Stream stream = conv_.stream();
  EXPECT_THAT([&] { static_cast<void>(stream.acquire(shape_, DType::int8)); },
              throws("float32, float16 or float64"));
  Stream::Slot slot = stream.acquire(shape_);
  EXPECT_THAT([&] { static_cast<void>(slot.values<double>()); }, throws("holds float32"));
  EXPECT_THAT([&] { slot.submit(3); }, throws("a batch of 3 images"));
  slot.submit();
  EXPECT_THAT([&] { slot.submit(); }, throws("has been submitted"));
  const std::optional<Stream::Result> result = stream.next();
  ASSERT_TRUE(result);
  float small = 0;
  EXPECT_THAT([&] { result->read_into(&small, sizeof(small)); }, throws("needs 128 bytes; got 4"));
}

TEST_F(Juggling, ABatchLargerThanTheDeviceGoesThroughInPieces) {
  hal::Adapter small = gpu_.adapter();
  small.capabilities.max_buffer_bytes = 64 * kKiB;
  const Stream stream = doubler(open_alone(small)).stream();
  run(stream, 6, [&](std::int64_t batch) { shape_[2] = shape_[3] = batch % 3 == 1 ? 4 : 150; });
  expect_consumed(6);
  EXPECT_THAT(stream.shares().front().explanation.reason, ::testing::HasSubstr("pieces"));
}

TEST_F(Juggling, AFailureAmongPiecesHasItsOwnCauseAndItsBatchsNumber) {
  hal::Adapter small = gpu_.adapter();
  small.capabilities.max_buffer_bytes = 64 * kKiB;
  shape_ = {2, 1, 150, 150};
  const Conv2d conv = doubler(open_alone(small));
  const Stream stream = conv.stream();
  run(stream, 2);
  gpu_.is_lost = true;
  EXPECT_THAT([&] { run(stream, 3); }, throws_at<DeviceError>(2, "the device was lost"));
  EXPECT_THAT([&] { conv(filled(shape_, 1)); },
              Throws<DeviceError>(Field(&Error::batch, std::nullopt)));
}

TEST_F(Juggling, ACallerWhoHoldsEverySlotIsToldSo) {
  const Stream stream = conv_.stream({.depth = 1});
  EXPECT_EQ(stream.push(filled(shape_, 0)), 0);
  const std::optional<Stream::Result> held = stream.next();
  EXPECT_TRUE(stream.has_room());  // Or the usual loop would ask for a result that is not there.
  EXPECT_THAT([&] { push(stream); }, throws("all held"));
}

TEST_F(Juggling, AutoOpensAGpuOnlyForAStreamThatIsWorthIt) {
  const hal::Backend backend{"gpu", [&](const hal::Options&) {
                               hal::Adapter adapter = gpu_.adapter();
                               adapter.capabilities.machine.cores = 1000;
                               return std::vector{adapter};
                             }};
  hal::Backend host = cpu::backend();
  host.discover = [](const hal::Options& options) {
    std::vector adapters = cpu::backend().discover(options);
    adapters.front().capabilities.machine.launch_seconds = 0.01;
    return adapters;
  };
  const Device automatic = detail::Access::make(
      std::make_shared<detail::ContextState>(std::vector{host, backend}, hal::Options{}, nullptr));
  const Stream stream = doubler(automatic).stream();
  run(stream, 10);
  EXPECT_EQ(stream.shares().size(), 1);
  run(stream, 200);
  expect_consumed(200);
  EXPECT_EQ(stream.shares().size(), 2);
}

TEST_F(Juggling, TheTraceHasEachBatchsStagesInOrder) {
  const TemporaryFolder folder;
  const Stream stream = conv_.stream({.trace = folder.path() / "trace.json"});
  run(stream, 12);
  stream.finish_trace();
  const nlohmann::json trace = nlohmann::json::parse(std::ifstream(folder.path() / "trace.json"));
  std::map<int, std::map<double, std::string>> stages;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event.at("ph") == "X")
      stages[event.at("args").at("batch")][event.at("ts")] = event.at("name");
  }
  EXPECT_EQ(stages.size(), 12);
  for (const auto& [batch, by_time] : stages) {
    const auto names = std::views::values(by_time);
    EXPECT_THAT(std::vector(names.begin(), names.end()),
                ::testing::ElementsAre("fill", "upload", "compute", "download", "read"));
  }
}

}  // namespace
}  // namespace sporkle::testing
