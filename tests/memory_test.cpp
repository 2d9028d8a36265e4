// How much memory the runtime holds, and what it gives up, on a device that counts its bytes.
#include "backends/cpu/backend.hpp"
#include "core/host_recycler.hpp"
#include "device/host_buffer.hpp"
#include "plan/plan.hpp"
#include "support/adding.hpp"
#include "support/devices.hpp"
#include "support/wrapped_device.hpp"

namespace sporkle::testing {
namespace {

struct Heap {
  std::size_t limit = SIZE_MAX;
  std::size_t used = 0;
  std::size_t peak = 0;
  int allocations = 0;
};

class CountingDevice final : public WrappedDevice {
 public:
  CountingDevice(std::unique_ptr<hal::Device> inner, Heap& heap)
      : WrappedDevice(std::move(inner)), heap_(heap) {}

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory /*memory*/) override {
    if (heap_.used + bytes > heap_.limit) throw OutOfMemoryError("the heap is full");
    return std::make_unique<Counted>(bytes, heap_);
  }

 private:
  struct Counted final : hal::Buffer {
    Counted(std::size_t bytes, Heap& owner) : Buffer(bytes), memory(bytes), heap(owner) {
      set_mapping(memory.mapping());
      heap.peak = std::max(heap.peak, heap.used += bytes);
      ++heap.allocations;
    }
    ~Counted() override { heap.used -= size(); }

    hal::HostBuffer memory;
    Heap& heap;
  };

  Heap& heap_;
};

class Memory : public ::testing::Test {
 protected:
  hal::Adapter adapter() {
    hal::Adapter counted = cpu::backend().discover({}).front();
    counted.open = [this, open = counted.open] {
      return std::make_unique<CountingDevice>(open(), heap_);
    };
    return counted;
  }

  [[nodiscard]] plan::Step step(plan::Slot to) const {
    return adding(runtime_.capabilities(), plan::kArena, to, {});
  }

  std::unique_ptr<plan::Plan> run(const std::shared_ptr<plan::Arena>& arena,
                                  std::vector<std::size_t> bytes) {
    auto plan = std::make_unique<plan::Plan>(
        runtime_, plan::Recipe{.run = {step(plan::kArena)}, .arena_bytes = std::move(bytes)},
        nullptr, nullptr, arena);
    plan->submit({});
    return plan;
  }

  Heap heap_;
  hal::Runtime runtime_{adapter()};
  std::shared_ptr<plan::Arena> arena_ = std::make_shared<plan::Arena>(runtime_);
};

TEST_F(Memory, AnArenaGrowsSeldomAndHoldsOneBlockHoweverManyPlansAreKept) {
  std::vector<std::unique_ptr<plan::Plan>> plans;
  for (std::size_t size = 100; size <= 200; ++size)
    plans.push_back(run(arena_, {size * 10 * kKiB}));
  EXPECT_LE(heap_.allocations, 5);
  EXPECT_LE(heap_.peak, 2500 * kKiB);
}

TEST_F(Memory, AnArenaGrowsToAllThatThereIs) {
  heap_.limit = 4 * kMiB;
  const auto first = run(arena_, {2 * kMiB, 2 * kMiB});
  run(arena_, {4 * kMiB});
  EXPECT_THROW(run(arena_, {5 * kMiB}), OutOfMemoryError);
  first->submit({});
  EXPECT_EQ(heap_.used, 4 * kMiB);
}

TEST_F(Memory, ArenasThatDoNotFitTogetherTakeTurns) {
  heap_.limit = 3 * kMiB;
  const auto first = run(arena_, {2 * kMiB});
  const auto second = run(std::make_shared<plan::Arena>(runtime_), {2 * kMiB});
  first->submit({});
  second->submit({});
  EXPECT_EQ(heap_.allocations, 4);
}

TEST_F(Memory, CachesAreGivenUpOnlyWhenItRunsOut) {
  heap_.limit = 3 * kMiB;
  auto cached = run(nullptr, {2 * kMiB});
  hal::Lease kept = runtime_.allocate(kMiB / 2, "a cached buffer");
  const hal::Reclaimer reclaimer(runtime_.caches(), [&] {
    cached = nullptr;
    kept = nullptr;
  });
  runtime_.allocate(kMiB / 2, "a tensor");
  EXPECT_NE(cached, nullptr);
  EXPECT_EQ(runtime_.allocate(3 * kMiB, "a tensor")->size(), 3 * kMiB);
}

TEST_F(Memory, ThePoolLeavesNoTrailOfSizesAndReusesWhatItHas) {
  const auto call = [&](std::size_t size) {
    const hal::Lease input = runtime_.allocate(size * 16 * kKiB, "an input");
    const hal::Lease output = runtime_.allocate(size * 16 * kKiB, "an output");
  };
  for (std::size_t size = 32; size <= 256; ++size) call(size);
  EXPECT_EQ(heap_.peak, 8 * kMiB);
  heap_.allocations = 0;
  for (std::size_t turn = 0; turn < 200; ++turn) call(130 + (turn * 37 % 127));
  EXPECT_EQ(heap_.allocations, 0);
}

TEST_F(Memory, ThePoolAllocatesAboutOnceForEachDoublingOfARisingSize) {
  for (std::size_t bytes = kKiB; bytes <= 4 * kMiB; bytes += bytes / 50)
    runtime_.allocate(bytes, "an input");
  EXPECT_LE(heap_.allocations, 14);
}

TEST_F(Memory, PackedWeightsAndTheArenaGoBackWithTheirOwner) {
  {
    plan::Plan plan(runtime_,
                    {.pack = {step(plan::kPacked)}, .packed_bytes = kMiB, .arena_bytes = {kMiB}},
                    nullptr, nullptr, std::exchange(arena_, nullptr));
    plan.submit({}, plan::Plan::Phases::pack);
    plan.submit({});
    EXPECT_EQ(runtime_.weights_packed(), 1);
    runtime_.allocate(kMiB, "an input");
    EXPECT_EQ(heap_.used, 3 * kMiB);
  }
  EXPECT_EQ(heap_.used, 0);
}

TEST(HostRecycler, ServesResultsOfSimilarSizesFromOneBlock) {
  detail::HostRecycler recycler;
  detail::HostRecycler::Block block = recycler.take(4 * kMiB);
  const std::byte* const memory = block.memory.get();
  for (std::size_t bytes = 3 * kMiB; bytes < 4 * kMiB; bytes += 100'000) {
    recycler.give_back(std::move(block));
    block = recycler.take(bytes);
    EXPECT_EQ(block.memory.get(), memory);
    EXPECT_EQ(block.bytes, 4 * kMiB);
  }
}

}  // namespace
}  // namespace sporkle::testing
