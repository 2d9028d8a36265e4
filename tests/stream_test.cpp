// Streams on every real backend. juggler_test.cpp has what needs a device of set behaviour.
#include <thread>

#include "support/allocations.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

class Streams : public DeviceTest {
 protected:
  void expect_right(const Stream::Result& result, const Array& input) const {
    EXPECT_TRUE(passes(conv_.check(result.output(), input))) << "batch " << result.batch();
  }

  Shape shape_{4, 3, 9, 11};
  Conv2d conv_{device_, random_array({5, 3, 3, 3}, 100), random_array({5}, 101), {.padding = 1}};
};
SPORKLE_ON_EVERY_DEVICE(Streams);

TEST_P(Streams, GiveEachResultInOrderAndCompileNothingForAShortLastBatch) {
  const auto input = [&](std::int64_t batch) {
    return random_array({batch == 20 ? 1 : 4, 3, 9, 11}, batch);
  };
  const Stream stream = conv_.stream();
  std::int64_t produced = 0;
  std::int64_t consumed = 0;
  std::int64_t shaders = 0;
  stream.run(
      [&] {
        shaders = device_.shaders_compiled();
        stream.push(input(produced));
        return ++produced <= 20;
      },
      [&](const Stream::Result& result) {
        EXPECT_EQ(result.batch(), consumed++);
        expect_right(result, input(result.batch()));
      });
  EXPECT_EQ(consumed, 21);
  EXPECT_EQ(device_.shaders_compiled(), shaders);
}

TEST_P(Streams, AreFilledAndReadInPlaceOnOneThread) {
  const Stream stream = conv_.stream({.depth = 3});
  std::int64_t consumed = 0;
  const auto consume = [&] {
    const std::optional<Stream::Result> result = stream.next();
    if (!result) return false;
    EXPECT_EQ(floats(result->read()), floats(result->output()));
    const Array input = random_array(shape_, consumed);
    const std::int64_t images = consumed++ % 5;
    EXPECT_TRUE(
        passes(conv_.check(result->output(), {input.data(), DType::float32, {images, 3, 9, 11}})));
    return true;
  };
  for (std::int64_t batch = 0; batch < 10; ++batch) {
    while (!stream.has_room()) consume();
    Stream::Slot slot = stream.acquire(shape_);
    const Array input = random_array(shape_, batch);
    std::ranges::copy(input.values<float>(), slot.values<float>().begin());
    slot.submit(batch % 5);
  }
  EXPECT_EQ(consumed, 7);
  while (consume()) {
  }
  EXPECT_EQ(consumed, 10);
}

TEST_P(Streams, TakeBatchesThatDifferInShapeAndDtype) {
  const bool has_float64 = runtime_.capabilities().float64;
  const Array inputs[] = {random_array({0, 3, 9, 11}, 0), random_array(shape_, 1),
                          random_array({3, 40, 31}, 2, DType::float16),
                          random_array(shape_, 3, has_float64 ? DType::float64 : DType::float32)};
  const Stream stream = conv_.stream({.depth = 1});
  for (const Array& input : inputs) {
    stream.push(input);
    const std::optional<Stream::Result> result = stream.next();
    ASSERT_TRUE(result);
    expect_right(*result, input);
  }
}

TEST_P(Streams, AllocateNothingInASteadyState) {
  if (Allocations::so_far().heap == 0) GTEST_SKIP() << "a sanitizer has the allocator";
  const Array input = random_array(shape_, 1);
  const ArrayView view = input;
  Array output(conv_.output_shape(shape_));
  const Stream stream = conv_.stream({.depth = 3});
  const auto pump = [&](int batches) {
    const Allocations before = Allocations::so_far();
    for (int batch = 0; batch < batches; ++batch) {
      while (!stream.has_room()) {
        if (const auto result = stream.next())
          result->read_into(output.data(), output.values<float>().size_bytes());
      }
      stream.push(view);
    }
    return Allocations::so_far() - before;
  };
  const Allocations at_first = pump(30);
  EXPECT_GT(at_first.heap_by_program, 0);
  EXPECT_GE(at_first.buffers, 6);

  const Allocations later = pump(200);
  EXPECT_EQ(later.buffers, 0);
  // A GPU's driver shares the heap.
  EXPECT_EQ(runtime_.capabilities().is_host ? later.heap : later.heap_by_program, 0);
  EXPECT_TRUE(passes(conv_.check(output, input)));
}

TEST_P(Streams, NeedNoStagingOnUnifiedMemory) {
  const Array input = random_array(shape_, 1);
  const Stream stream = conv_.stream({.depth = 2});
  stream.push(input);
  const Allocations before = Allocations::so_far();
  stream.push(input);
  EXPECT_EQ((Allocations::so_far() - before).buffers,
            runtime_.capabilities().unified_memory ? 2 : 4);
}

TEST_P(Streams, ShareAContextWithOtherThreadsTensorsAndSequences) {
  const auto streaming = [&](std::uint64_t seed) {
    const Stream stream = conv_.stream();
    std::uint64_t produced = 0;
    stream.run(
        [&] {
          stream.push(random_array(shape_, seed + produced));
          return ++produced < 25;
        },
        [&](const Stream::Result& result) {
          expect_right(result, random_array(shape_, seed + result.batch()));
        });
  };
  const auto replaying = [&](std::uint64_t seed) {
    Tensor x = device_.empty(shape_);
    Tensor y = device_.empty(conv_.output_shape(shape_));
    const Sequence sequence([&] { conv_.run_into(y, x); });
    for (std::uint64_t round = 0; round < 25; ++round) {
      const Array input = random_array(shape_, seed + round);
      x.write(input);
      sequence.run();
      EXPECT_TRUE(passes(conv_.check(y.read(), input)));
      EXPECT_TRUE(passes(conv_.check(conv_(input), input)));
    }
  };
  const std::jthread threads[] = {std::jthread(streaming, 1000), std::jthread(streaming, 2000),
                                  std::jthread(replaying, 3000), std::jthread(replaying, 4000)};
}

TEST(Stream, KeepsMemoryFlatOverAHundredThousandBatches) {
  const Conv2d conv(Device("cpu"), filled({1, 1, 1, 1}, 2));
  const Shape shape{1, 1, 4, 4};
  const Stream stream = conv.stream({.trace = "/dev/null"});
  std::int64_t produced = 0;
  std::int64_t wrong = 0;
  std::int64_t growth = 0;
  stream.run(
      [&] {
        Stream::Slot slot = stream.acquire(shape);
        std::ranges::fill(slot.values<float>(), static_cast<float>(produced));
        slot.submit();
        return ++produced < 101'000;
      },
      [&](const Stream::Result& result) {
        wrong +=
            16 - std::ranges::count(result.values<float>(), static_cast<float>(2 * result.batch()));
        if (result.batch() == 999) growth -= resident_bytes();
        if (result.batch() == 100'999) growth += resident_bytes();
      });
  EXPECT_EQ(wrong, 0);
  EXPECT_LT(growth, 400'000);  // Four bytes a batch, which no allocation is under.
}

}  // namespace
}  // namespace sporkle::testing
