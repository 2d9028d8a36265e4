#include <future>

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "support/allocations.hpp"
#include "support/devices.hpp"
#include "support/workloads.hpp"

namespace sporkle::testing {
namespace {

// Every kind of work on every backend, from four threads.
void load(const Context& context, double seconds) {
  std::vector<Device> devices{context.device("auto")};
  for (const TestDevice& each : test_devices())
    if (each.disable.empty()) devices.push_back(context.device(each.name));
  const auto work = [&](std::size_t turn) {
    const std::size_t end_of_first_round = turn + (devices.size() * workloads().size());
    for (const Stopwatch clock; turn < end_of_first_round || clock.seconds() < seconds; ++turn) {
      const std::size_t lap = turn / workloads().size();
      workloads()[turn % workloads().size()].run(
          devices[lap % devices.size()], seconds > 0 ? static_cast<std::int64_t>(lap / 7) : 0);
    }
  };
  std::vector<std::future<void>> threads;
  for (const std::size_t first : {0, 1, 7, 13})
    threads.push_back(std::async(std::launch::async, work, first));
  for (auto& thread : threads) thread.get();
}

TEST(MixedLoad, IsRightFromSeveralThreads) {
  load(Context(), 0);
}

// The same threads throughout: new ones would each grow another of malloc's arenas.
TEST(MixedLoad, DISABLED_KeepsMemoryFlatForTenMinutes) {
  constexpr int kMinutes = 10;
  auto work = std::async(std::launch::async, [] { load(Context(), ((kMinutes + 1) * 60) + 5); });
  const auto after_a_minute = [&] {
    work.wait_for(std::chrono::minutes(1));
    return resident_bytes();
  };
  const std::int64_t warm = after_a_minute();
  std::cout << "warm: " << format_bytes(warm) << '\n';
  for (int minute = 1; minute <= kMinutes; ++minute) {
    const std::int64_t now = after_a_minute();
    std::cout << "after " << minute << " min: " << format_bytes(now) << '\n' << std::flush;
    EXPECT_LT(now, warm + (warm / 20));
  }
  work.get();
}

}  // namespace
}  // namespace sporkle::testing
