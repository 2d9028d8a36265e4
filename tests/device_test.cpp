#include <cstdlib>
#include <fstream>
#include <iterator>
#include <numeric>

#include "backends/cpu/backend.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/wrapped_device.hpp"

namespace sporkle::testing {
namespace {

using Runtime = DeviceTest;
SPORKLE_ON_EVERY_DEVICE(Runtime);

TEST_P(Runtime, CarriesAnyNumberOfBytesThereAndBack) {
  for (const std::int64_t size : {0, 1, 3, 70'001, 13'000'003}) {
    Array values({size}, DType::uint8);
    const std::span<std::uint8_t> bytes = values.values<std::uint8_t>();
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::uint8_t>(i % 251);
    const Array back = device_.tensor(values).read();
    EXPECT_TRUE(std::ranges::equal(back.values<std::uint8_t>(), bytes)) << size;
  }
}

TEST_P(Runtime, ConvertsAStridedViewOnItsWayUp) {
  std::vector<double> values(3'000'000);
  std::iota(values.begin(), values.end(), 0);
  const ArrayView transposed(values.data(), DType::float64, {1500, 2000}, {1, 1500});
  Tensor tensor = device_.empty(transposed.shape());
  tensor.write(transposed);
  EXPECT_TRUE(floats(tensor.read()) == floats(transposed));
}

TEST_P(Runtime, ATensorDescribesItself) {
  Tensor tensor = device_.tensor(filled({2, 3, 4, 5}, 1, DType::float16), Layout::nhwc);
  EXPECT_EQ(tensor.dtype(), DType::float16);
  EXPECT_EQ(tensor.strides(), (Strides{60, 20, 5, 1}));
  EXPECT_EQ(tensor.layout(), Layout::nhwc);
  EXPECT_EQ(tensor.device(), device_);
  tensor.wait();
  EXPECT_TRUE(tensor.ready());
  EXPECT_THAT([&] { tensor.write(filled({2}, 1)); }, throws("its shape, [2, 3, 4, 5]; got [2]"));
}

TEST_P(Runtime, ReusesMemoryThatComesBack) {
  const std::uint64_t first = runtime_.allocate(100'000, "a test")->id();
  const hal::Lease again = runtime_.allocate(100'001, "a test");
  EXPECT_EQ(again->id(), first);
  EXPECT_NE(runtime_.allocate(100'000, "a test")->id(), first);
}

TEST_P(Runtime, ReusesTheMemoryOfALargeResultOnlyOnceItIsDropped) {
  const Tensor tensor = device_.tensor(filled({100'000}, 2));
  std::optional<Array> first = tensor.read();
  const void* const memory = first->data();
  EXPECT_NE(tensor.read().data(), memory);
  first.reset();
  const Array others[] = {tensor.read(), tensor.read()};
  EXPECT_EQ(others[1].data(), memory);
}

TEST_P(Runtime, ReplaysCommandsInOrderOnARisingTimeline) {
  const hal::Lease a = runtime_.allocate(16, "a test");
  const hal::Lease b = runtime_.allocate(16, "a test");
  const std::vector<float> values{1, 2, 3, 4};
  runtime_.write(*a, ArrayView(values, {4}), DType::float32);

  hal::CommandList rotate = runtime_.command_list();
  rotate.add(hal::Copy{a.get(), 4, b.get(), 0, 12});
  rotate.add(hal::Copy{a.get(), 0, b.get(), 12, 4});
  rotate.add(hal::Copy{b.get(), 0, a.get(), 0, 16});
  const auto replay = runtime_.record(rotate, hal::Timing::on);
  const hal::Fence first = replay->submit();
  EXPECT_EQ(replay->submit(), first + 1);
  EXPECT_GE(replay->elapsed_seconds(), 0);
  EXPECT_TRUE(runtime_.timeline().has_passed(first + 1));
  EXPECT_FALSE(runtime_.timeline().has_passed(first + 2));

  Array result({4});
  runtime_.read(*a, result);
  EXPECT_THAT(floats(result), ::testing::ElementsAre(3, 4, 1, 2));
}

TEST_P(Runtime, AListThatStartsEarlyRunsWholeAndInOrder) {
  constexpr std::int64_t kWords = 200;
  const hal::Lease a = runtime_.allocate(kWords * sizeof(float), "a test");
  const hal::Lease b = runtime_.allocate(sizeof(float), "a test");
  hal::CommandList spread = runtime_.command_list();
  spread.start_early();
  for (std::size_t word = 1; word < kWords; ++word) {
    spread.add(hal::Copy{a.get(), (word - 1) * sizeof(float), b.get(), 0, sizeof(float)});
    spread.add(hal::Copy{b.get(), 0, a.get(), word * sizeof(float), sizeof(float)});
  }
  EXPECT_EQ(spread.submissions().size(), 5);

  std::unique_ptr<hal::Replay> replay;
  for (const float first : {1.0F, 2.0F}) {
    runtime_.write(*a, filled({1}, first), DType::float32);
    if (replay) replay->submit();
    if (!replay) replay = runtime_.start(spread);
    EXPECT_EQ(replay->fence(), runtime_.timeline().last_submitted());
    Array result({kWords});
    runtime_.read(*a, result);
    EXPECT_THAT(floats(result), ::testing::Each(first));
  }
}

TEST_P(Runtime, KeepsOneProgramForShadersOfEqualText) {
  if (runtime_.capabilities().is_host) GTEST_SKIP() << "it compiles no shader";
  const auto compile = [&](const std::string& threads) {
    hal::GlslSource source = hal::GlslSource::own(
        "empty", "#version 450\nlayout(local_size_x = " + threads + ") in;\nvoid main() {}\n");
    source.is_whole = true;
    return runtime_.compile(source);
  };
  const auto first = compile("1");
  EXPECT_EQ(compile("1"), first);
  EXPECT_NE(compile("2"), first);
}

TEST(Constants, AreEqualOnlyWithTheSameNamesAndValues) {
  constexpr std::string_view kRows = "ROWS";
  constexpr std::string_view kDepth = "DEPTH";
  const hal::Constants tile{{kRows, 4}, {kDepth, 8}};
  const hal::Constants again = hal::Constants{{kRows, 4}}.with({kDepth, 8});
  EXPECT_EQ(again, tile);
  EXPECT_EQ(again.list().data(), tile.list().data());
  EXPECT_NE((hal::Constants{{kRows, 8}, {kDepth, 4}}), tile);
  EXPECT_NE((hal::Constants{{kDepth, 4}, {kRows, 8}}), tile);
  EXPECT_NE(hal::Constants(), tile);
}

// Mapped and device memory come from one heap, which holds one buffer.
class CrampedDevice final : public WrappedDevice {
 public:
  using WrappedDevice::WrappedDevice;

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory /*memory*/) override {
    if (heap_.use_count() > 1) throw OutOfMemoryError("the heap is full");
    return std::make_unique<Occupant>(bytes, heap_);
  }

 private:
  struct Occupant final : hal::Buffer {
    Occupant(std::size_t bytes, std::shared_ptr<int> taken)
        : Buffer(bytes), heap(std::move(taken)) {}
    std::shared_ptr<int> heap;
  };

  std::shared_ptr<int> heap_ = std::make_shared<int>();
};

TEST(BufferPool, GivesUpIdleBuffersForAMappedOne) {
  hal::Adapter adapter = cpu::backend().discover({}).front();
  adapter.open = [open = adapter.open] { return std::make_unique<CrampedDevice>(open()); };
  hal::Runtime runtime(adapter);
  hal::Lease tensor = runtime.allocate(16, "a tensor");
  EXPECT_THROW(runtime.allocate_mapped(16, hal::Memory::upload, "a slot"), OutOfMemoryError);
  tensor.reset();
  EXPECT_NE(runtime.allocate_mapped(16, hal::Memory::upload, "a slot"), nullptr);
}

// The loader passes over a layer that it cannot find, which would silently end all validation.
TEST(Vulkan, HasTheValidationLayerIfItWasAskedFor) {
  if (SPORKLE_VULKAN == 0 || std::getenv("VK_INSTANCE_LAYERS") == nullptr) GTEST_SKIP();
  const Device device("vulkan");
  std::ifstream maps("/proc/self/maps");
  EXPECT_NE(
      std::string(std::istreambuf_iterator<char>(maps), {}).find("VkLayer_khronos_validation"),
      std::string::npos);
}

}  // namespace
}  // namespace sporkle::testing
