// The verdict on made-up figures, and the probe's guards. tests/cli probes each backend.
#include "tune/probe/probe.hpp"

#include "support/arrays.hpp"
#include "support/stand_in.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Probe healthy_gpu() {
  Probe probe;
  probe.device.kind = DeviceKind::discrete_gpu;
  probe.device.features = {"device-memory"};
  probe.peak_gflops = probe.idle_gflops = 20'000;
  probe.cores = 40;
  probe.bandwidth_gbs = 500;
  probe.launch_seconds = 20e-6;
  probe.chained_launch_seconds = 3e-6;
  probe.working_sets = {{kMiB, 3000}, {32 * kMiB, 1500}, {64 * kMiB, 550}, {512 * kMiB, 500}};
  probe.memories = {{"local", Probe::Location::device, true, 500},
                    {"host", Probe::Location::system, false, 12}};
  return probe;
}

std::vector<Probe::Cause> causes(const Probe& probe) {
  std::vector<Probe::Cause> found;
  for (const Probe::Finding& finding : probing::diagnose(probe)) found.push_back(finding.cause);
  return found;
}

TEST(Verdict, BlamesTheJobIfTheDeviceIsHealthy) {
  EXPECT_THAT(causes(healthy_gpu()), ElementsAre(Probe::Cause::small_jobs));
  EXPECT_THAT(probing::diagnose(healthy_gpu()).front().text, HasSubstr("under 400 MFLOP"));
}

TEST(Verdict, NamesEachFault) {
  Probe probe = healthy_gpu();
  probe.idle_gflops = 5000;
  EXPECT_THAT(causes(probe), ElementsAre(Probe::Cause::clock, Probe::Cause::small_jobs));
  EXPECT_THAT(probing::diagnose(probe).front().text, HasSubstr("25%"));

  probe.working_sets[2].read_gbs = 12;
  EXPECT_THAT(causes(probe), ElementsAre(Probe::Cause::system_memory, Probe::Cause::clock,
                                         Probe::Cause::small_jobs));
  EXPECT_THAT(probing::diagnose(probe).front().text, HasSubstr("may be full"));
  probe.device.features.clear();
  EXPECT_THAT(probing::diagnose(probe).front().text, HasSubstr("SPORKLE_DISABLE"));

  probe.device.kind = DeviceKind::software;
  EXPECT_THAT(causes(probe), ElementsAre(Probe::Cause::software));
}

TEST(Verdict, DoesNotBlameSystemMemoryWhereThereIsNoOther) {
  Probe probe = healthy_gpu();
  probe.memories = {{"local", Probe::Location::device, false, 55},
                    {"host", Probe::Location::system, true, 50}};
  EXPECT_THAT(causes(probe), ElementsAre(Probe::Cause::small_jobs));
}

TEST(Verdict, DoesNotTakeALargeCacheForBetterMemory) {
  Probe probe = healthy_gpu();
  probe.working_sets = {{128 * kMiB, 1900}, {512 * kMiB, 500}};
  probe.memories.front().read_gbs = 1900;
  EXPECT_THAT(causes(probe), ElementsAre(Probe::Cause::small_jobs));
}

TEST(Verdict, TellsADeviceThatIsSlowerThanItWas) {
  Probe probe = healthy_gpu();
  probe.verdict = probing::diagnose(probe, healthy_gpu());
  EXPECT_FALSE(probing::is_passing_state(probe));
  probe.peak_gflops /= 2;
  probe.verdict = probing::diagnose(probe, healthy_gpu());
  EXPECT_EQ(probe.verdict.front().cause, Probe::Cause::busy);
  EXPECT_TRUE(probing::is_passing_state(probe));
}

TEST(Probe, CalibratesTheCostModel) {
  DeviceInfo info = healthy_gpu().device;
  hal::Capabilities device;
  hal::Machine& machine = device.machine = {.cores = 8, .lanes = 128, .cores_are_guessed = true};
  probing::calibrate(healthy_gpu(), info, device);
  EXPECT_EQ(machine.cores, 40);
  EXPECT_DOUBLE_EQ(machine.sustained_flops(), 2e13);
  EXPECT_EQ(machine.shared_cache_bytes, 32 * kMiB);

  machine = {.cores = 36};
  probing::calibrate(healthy_gpu(), info, device);
  EXPECT_EQ(machine.cores, 36);
}

TEST(Probe, ReportsNoTimeForAKernelThatIsWrong) {
  Faults faults;
  faults.miscompiles = [](const hal::NativeKernel& /*kernel*/) { return true; };
  hal::Adapter adapter = stand_in_adapter(faults);
  adapter.info.kind = DeviceKind::software;  // For small buffers.
  hal::Runtime runtime(adapter);
  const tuning::Workbench bench{runtime, std::make_shared<ThreadPool>(1), nullptr, nullptr};
  EXPECT_THAT([&] { probing::measure_device(bench, [](std::string_view /*stage*/) {}); },
              throws<DeviceError>("gave a wrong result for multiply-adds"));
}

TEST(Residency, ATensorThatMaySpillGivesOneWarning) {
  Faults faults;
  faults.free_bytes = kMiB;
  std::vector<std::string> warnings;
  hal::Runtime runtime(stand_in_adapter(faults),
                       [&](std::string_view text) { warnings.emplace_back(text); });
  const hal::Lease fits = runtime.allocate(kMiB, "a test");
  EXPECT_THAT(warnings, ElementsAre());
  const hal::Lease spills = runtime.allocate(2 * kMiB, "a test");
  const hal::Lease spills_too = runtime.allocate(2 * kMiB, "a test");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("may keep tensors in system memory")));
}

}  // namespace
}  // namespace sporkle::testing
