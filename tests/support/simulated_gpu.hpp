// The CPU's kernels behind three real queues, each a thread that takes a set time per submission. A
// missing dependency between them gives a wrong result, as it would on a card.
#pragma once

#include <array>
#include <atomic>
#include <chrono>

#include "device/backend.hpp"
#include "sporkle/device.hpp"

namespace sporkle::testing {

struct SimulatedGpu {
  using Duration = std::chrono::microseconds;

  Duration upload{};
  Duration compute{};
  Duration download{};
  std::atomic<bool> is_lost = false;     ///< Submissions then fail.
  std::atomic<bool> is_stalled = false;  ///< The compute queue then waits.
  std::array<std::atomic<int>, hal::kQueues> finished{};

  /// It outlives the device.
  [[nodiscard]] hal::Adapter adapter();
};

/// In a context of its own, whose warnings fail the test.
Device open_alone(const hal::Adapter& adapter);

}  // namespace sporkle::testing
