// A failure at every step in turn gives a typed error or the right result, and leaks no device.
// Vulkan's validation layer reports whatever a device still holds when it is closed.
#include <fcntl.h>

#include <csignal>

#include "io/file.hpp"
#include "runtime/context.hpp"
#include "schedule/backends.hpp"
#include "support/allocations.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/saboteur.hpp"
#include "support/simulated_gpu.hpp"
#include "support/temporary_folder.hpp"
#include "support/workloads.hpp"

namespace sporkle::testing {
namespace {

class Sabotage : public ::testing::TestWithParam<std::tuple<std::string, Workload>> {
 protected:
  void strike_everywhere(Saboteur::Fault fault) {
    const Workload& workload = std::get<1>(GetParam());
    const hal::Adapter honest = honest_adapter();
    for (std::int64_t calls = 0;; ++calls) {
      SCOPED_TRACE(calls);
      std::filesystem::remove_all(folder_.path() / "checks");  // Each use is the first.
      Saboteur saboteur{fault, calls};
      const std::string error = attempt(saboteur, honest, workload);
      ASSERT_FALSE(saboteur.is_open);
      if (!saboteur.has_struck() && error.empty()) {
        EXPECT_GT(calls, 2);
        return;
      }
      ASSERT_THAT(error, ::testing::ContainsRegex("^$|sabotage|may have hung"));
    }
  }

  void exhaust_the_host_everywhere() {
    const Workload& workload = std::get<1>(GetParam());
    const hal::Adapter honest = honest_adapter();
    const hal::Backend only{"test",
                            [&](const hal::Options& /*options*/) { return std::vector{honest}; }};
    detail::ContextState context({only}, options_, [](std::string_view /*warning*/) {});
    const Device device = context.open(context.registry().host());
    workload.run(device, 0);
    const auto fails_at = [&](std::int64_t number) {
      const FailingAllocation failing(number);
      try {
        workload.run(device, 0);
        return failing.has_failed();
      } catch (const std::bad_alloc&) {
        return true;
      } catch (const OutOfMemoryError&) {
        return true;
      }
    };
    // The time grows with the square of their number, so the later ones are sampled.
    constexpr std::int64_t kEachOne = 2000;
    std::int64_t failures = 0;
    while (fails_at(failures)) failures += failures < kEachOne ? 1 : failures / 200;
    EXPECT_GT(failures, 10);
  }

 private:
  hal::Adapter honest_adapter() {
    const std::string& backend = std::get<0>(GetParam());
    return backend == "queues" ? gpu_.adapter() : registry_.find(backend);
  }

  std::string attempt(Saboteur& saboteur, const hal::Adapter& honest, const Workload& workload) {
    const hal::Backend backend{"test", [&](const hal::Options& /*options*/) {
                                 return std::vector{saboteur.wrap(honest)};
                               }};
    detail::ContextState context({backend}, options_, [](std::string_view warning) {
      if (warning.find("set aside") == std::string_view::npos) return;
      EXPECT_THAT(warning, ::testing::EndsWith("sabotage of a compilation"));
    });
    const Device device = context.open(context.registry().host());
    std::string error;
    try {
      workload.run(device, 0);
    } catch (const DeviceError& failure) {
      error = failure.what();
    }
    if (saboteur.has_struck() && saboteur.fault == Saboteur::Fault::once) workload.run(device, 0);
    return error;
  }

  TemporaryFolder folder_;
  const hal::Options options_{
      .threads = 2,
      .cache = std::make_shared<hal::DiskCache>(folder_.path(), Warn()),
  };
  schedule::Registry registry_{schedule::all_backends(options_), options_};
  SimulatedGpu gpu_;
};

std::vector<std::string> sabotaged_backends() {
  std::vector<std::string> names{"cpu", "queues"};
  if (SPORKLE_VULKAN != 0) names.emplace_back("vulkan");
  if (SPORKLE_OPENGL != 0) names.emplace_back("opengl");
  return names;
}

INSTANTIATE_TEST_SUITE_P(, Sabotage,
                         ::testing::Combine(::testing::ValuesIn(sabotaged_backends()),
                                            ::testing::ValuesIn(workloads())),
                         [](const auto& test) {
                           return std::get<0>(test.param) + '_' + std::get<1>(test.param).name;
                         });

TEST_P(Sabotage, AFailedCallLeavesTheDeviceUsable) {
  strike_everywhere(Saboteur::Fault::once);
}

TEST_P(Sabotage, ALostDeviceIsAnError) {
  strike_everywhere(Saboteur::Fault::lost);
}

TEST_P(Sabotage, AFenceThatNeverSignalsIsAnError) {
  if (std::get<0>(GetParam()) == "cpu") GTEST_SKIP() << "its work is done when submit returns";
  strike_everywhere(Saboteur::Fault::hung);
}

TEST_P(Sabotage, TheHostRunsOutOfMemory) {
  if (Allocations::so_far().heap == 0) GTEST_SKIP() << "a sanitizer has the allocator";
  exhaust_the_host_everywhere();
}

TEST(KillDeathTest, InTheMiddleOfAWriteLeavesOnlyTheOldFile) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "result";
  io::write_bytes(path, "old");
  EXPECT_EXIT(
      {
        io::OutputFile file(path);
        file.write("ne", 2);
        file.flush();
        static_cast<void>(std::raise(SIGKILL));
      },
      ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(io::read_bytes(path, kKiB), "old");
  const int nameless = open(folder.path().c_str(), O_TMPFILE | O_WRONLY, 0);
  if (nameless < 0) GTEST_SKIP() << "this file system keeps the rest under a hidden name";
  close(nameless);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace sporkle::testing
