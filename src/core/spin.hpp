#pragma once

#include <thread>

#include "core/stopwatch.hpp"

namespace sporkle {

/// Polls `done` for up to `seconds`, and returns whether it came true. Waking a sleeping thread
/// takes tens of microseconds, which is longer than many kernels run, so waits spin first.
template <class Predicate>
bool spin_until(Predicate done, double seconds) {
  constexpr int kPollsPerYield = 32;
  const Stopwatch stopwatch;
  while (true) {
    for (int poll = 0; poll < kPollsPerYield; ++poll) {
      if (done()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    if (stopwatch.seconds() >= seconds) return false;
    std::this_thread::yield();  // The awaited thread may need this very core.
  }
}

}  // namespace sporkle
