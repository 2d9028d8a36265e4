// The AMD backend's rings, fences and system calls, in both formats.
#include <cerrno>
#include <future>

#include "amd/rig.hpp"
#include "backends/amd/selftest_checks.hpp"
#include "support/adding.hpp"
#include "support/arrays.hpp"

namespace sporkle::testing {
namespace {

using namespace std::chrono_literals;

class AmdQueue : public ::testing::TestWithParam<amd::Format> {
 protected:
  AmdQueue() {
    rig_.settings.format = GetParam();
    rig_.settings.ring_bytes = 4096;
  }
  ~AmdQueue() override {
    EXPECT_EQ(kfd_.report().violation, "");
    EXPECT_LE(kfd_.report().objects, kKeptForLife);
  }

  static constexpr std::size_t kKeptForLife = 2;  // The event page, and the event that named it.

  AmdRig rig_;
  stand_in::Kfd& kfd_ = rig_.system.kfd;
};

INSTANTIATE_TEST_SUITE_P(, AmdQueue, ::testing::Values(amd::Format::pm4, amd::Format::aql),
                         [](const auto& test) { return std::string(to_string(test.param)); });

TEST_P(AmdQueue, LaunchesGetTheirOffsetsAndParameters) {
  hal::Runtime runtime(rig_.adapter());
  expect_offsets_and_parameters_to_arrive(runtime);
}

TEST_P(AmdQueue, WrapsThousandsOfTimes) {
  hal::Runtime runtime(rig_.adapter());
  Increments increments(runtime);
  const hal::Lease from = runtime.allocate(64, "a test");
  const hal::Lease to = runtime.allocate(64, "a test");
  hal::CommandList commands = runtime.command_list();
  for (int copy = 0; copy < 23; ++copy) commands.add(hal::Copy{from.get(), 0, to.get(), 0, 64});
  const auto copies = runtime.record(commands);

  const auto wraps = [&](amd::Format format) {
    return kfd_.report().counts.wraps.at(static_cast<std::size_t>(format));
  };
  while (wraps(GetParam()) < 2000 || wraps(amd::Format::sdma) < 2000) {
    for (int launch = 0; launch < 7; ++launch) increments.submit();
    copies->submit();
  }
  EXPECT_TRUE(increments.are_all_done());
}

TEST_P(AmdQueue, AFullRingHoldsTheCallerUntilThereIsRoom) {
  hal::Runtime runtime(rig_.adapter());
  Increments increments(runtime);
  kfd_.stall(true);
  auto caller = std::async(std::launch::async, [&] {
    for (int launch = 0; launch < 200; ++launch) increments.submit();
  });
  EXPECT_EQ(caller.wait_for(100ms), std::future_status::timeout);
  kfd_.stall(false);
  caller.get();
  EXPECT_TRUE(increments.are_all_done());
}

TEST_P(AmdQueue, ARecordingMayBeLongerThanTheRing) {
  hal::Runtime runtime(rig_.adapter());
  Increments increments(runtime, 1000);
  increments.submit();
  increments.submit();
  EXPECT_TRUE(increments.are_all_done());
}

TEST_P(AmdQueue, ALaunchMakesNoSystemCall) {
  rig_.settings.ring_bytes = amd::Settings().ring_bytes;
  hal::Runtime runtime(rig_.adapter());
  Increments increments(runtime);
  const std::int64_t before = kfd_.report().counts.ioctls;
  for (int launch = 0; launch < 100; ++launch) increments.submit();
  EXPECT_EQ(kfd_.report().counts.ioctls, before);
  EXPECT_TRUE(increments.are_all_done());
}

TEST_P(AmdQueue, FencesOutgrowTheirWords) {
  for (const hal::Fence era : {1, 2, 3}) {
    rig_.settings.first_fence = (era << 31) - 20;
    hal::Runtime runtime(rig_.adapter());
    Increments increments(runtime);
    for (int round = 0; round < 20; ++round) {
      increments.submit();
      ASSERT_TRUE(increments.are_all_done());
    }
  }
}

TEST_P(AmdQueue, OneQueueIsEnough) {
  rig_.settings.copy_queues = false;
  hal::Runtime runtime(rig_.adapter());
  Increments increments(runtime);
  increments.submit();
  EXPECT_TRUE(increments.are_all_done());
}

TEST_P(AmdQueue, TheLastSdmaRingIsShared) {
  AmdRig rig({.sdma_queues = 2});
  rig.settings.format = GetParam();
  hal::Runtime first(rig.adapter());
  hal::Runtime second(rig.adapter());
  amd::check_copies(first);
  amd::check_copies(second);
  EXPECT_THAT([&] { const hal::Runtime third(rig.adapter()); },
              throws<OutOfMemoryError>("no queue left"));
  EXPECT_EQ(rig.system.kfd.report().violation, "");
}

TEST_P(AmdQueue, AHungQueueIsStoppedBeforeItsMemoryIsFreed) {
  rig_.settings.patience_seconds = 0.5;
  hal::Runtime runtime(rig_.adapter());
  int queues_ended = 0;
  {
    Increments increments(runtime);
    kfd_.stall(true);
    increments.submit();
    rig_.system.before_ioctl = [&](std::uint32_t code, void* /*request*/) {
      if (code == AMDKFD_IOC_DESTROY_QUEUE) ++queues_ended;
      EXPECT_TRUE(code != AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU || queues_ended == 2);
      return 0;
    };
    EXPECT_THAT([&] { increments.are_all_done(); }, throws<DeviceError>("may have hung"));
  }
  rig_.system.before_ioctl = nullptr;
  EXPECT_EQ(queues_ended, 2);
  EXPECT_THAT([&] { runtime.allocate(kMiB, "a test"); }, throws<DeviceError>("the device is lost"));
}

TEST_P(AmdQueue, ARingThatStaysFullIsAnErrorAndTheDeviceStillCloses) {
  rig_.settings.patience_seconds = 0.5;
  hal::Runtime runtime(rig_.adapter());
  Increments increments(runtime);
  kfd_.stall(true);
  EXPECT_THAT(
      [&] {
        for (int launch = 0; launch < 200; ++launch) increments.submit();
      },
      throws<DeviceError>("the GPU has hung: it got no further with a full ring"));
  EXPECT_THAT([&] { increments.submit(); }, throws<DeviceError>("the device is lost"));
}

TEST_P(AmdQueue, AMemoryFaultIsReportedWithItsAddress) {
  {
    hal::Runtime runtime(rig_.adapter());
    Increments increments(runtime);
    hal::Runtime bystander(rig_.adapter());
    kfd_.tamper([](stand_in::Packet& packet) {
      if (packet[0] != 0xc0064900) return;
      packet[3] = 0xbad000;
      packet[4] = 0;
    });
    increments.submit();
    EXPECT_THAT([&] { increments.are_all_done(); },
                throws<DeviceError>("faulted at the address 0xbad000, where nothing is mapped"));
    EXPECT_THAT([&] { bystander.allocate(1, "a test"); }, throws<DeviceError>("0xbad000"));
  }
  EXPECT_THAT([&] { const hal::Runtime again(rig_.adapter()); },
              throws<DeviceError>("this process can use the GPU no more"));
}

TEST_P(AmdQueue, RunningOutOfMemoryLeavesTheDeviceUsable) {
  hal::Runtime runtime(rig_.adapter());
  std::array<hal::Lease, 7> most;
  for (hal::Lease& lease : most) lease = runtime.allocate(3072 * kMiB, "a test");
  EXPECT_THAT([&] { runtime.allocate(3072 * kMiB, "the last"); },
              throws<OutOfMemoryError>("the last"));
  Increments increments(runtime);
  increments.submit();
  EXPECT_TRUE(increments.are_all_done());
}

TEST_P(AmdQueue, InterruptedCallsAreMadeAgain) {
  int calls = 0;
  rig_.system.before_ioctl = [&](std::uint32_t /*code*/, void* /*request*/) {
    return std::array{EINTR, EAGAIN, 0}.at(calls++ % 3);
  };
  {
    hal::Runtime runtime(rig_.adapter());
    Increments increments(runtime);
    increments.submit();
    EXPECT_TRUE(increments.are_all_done());
  }
  rig_.system.before_ioctl = nullptr;
}

// From opening the card to closing it, with one wait that has to sleep.
void live_once(AmdRig& rig) {
  hal::Runtime runtime(rig.adapter());
  Increments increments(runtime);
  rig.system.kfd.stall(true);
  increments.submit();
  EXPECT_TRUE(increments.are_all_done());
}

bool can_be_done_without(std::uint32_t code) {
  return code == AMDKFD_IOC_WAIT_EVENTS || code == AMDKFD_IOC_DESTROY_QUEUE ||
         code == AMDKFD_IOC_DESTROY_EVENT || code == AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU ||
         code == AMDKFD_IOC_FREE_MEMORY_OF_GPU;
}

TEST_P(AmdQueue, EachIoctlMayFail) {
  std::set<std::uint32_t> refused_codes;
  for (int doomed = 0;; ++doomed) {
    SCOPED_TRACE(doomed);
    std::optional<std::uint32_t> refused;
    int calls = 0;
    AmdRig rig;
    rig.settings = rig_.settings;
    rig.settings.copy_queues = false;
    rig.settings.patience_seconds = 5;
    rig.system.before_ioctl = [&](std::uint32_t code, void* /*request*/) {
      const bool is_wait = code == AMDKFD_IOC_WAIT_EVENTS;
      if (is_wait) rig.system.kfd.stall(false);
      // How many waits there are depends on timing, so they all have one number.
      if ((is_wait ? 0 : ++calls) != doomed) return 0;
      refused = code;
      return EIO;
    };
    std::string error;
    try {
      live_once(rig);
    } catch (const DeviceError& thrown) {
      error = thrown.what();
    }
    if (!refused) break;
    refused_codes.insert(*refused);
    if (can_be_done_without(*refused)) {
      EXPECT_EQ(error, "");
    } else {
      EXPECT_THAT(error, ::testing::ContainsRegex("KFD refused [A-Z_]+: Input/output error"));
      live_once(rig);
      EXPECT_EQ(rig.system.kfd.report().objects, kKeptForLife);
    }
    EXPECT_EQ(rig.system.kfd.report().violation, "");
  }
  EXPECT_EQ(refused_codes.size(), 12);
}

}  // namespace
}  // namespace sporkle::testing
