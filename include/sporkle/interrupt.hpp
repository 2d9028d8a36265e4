#pragma once

#include <chrono>
#include <functional>

#include "sporkle/export.h"

namespace sporkle {

/// While one exists, waits and long CPU work on its thread call `poll` about 20 times a
/// second. An exception from that abandons the call, and leaves what it was writing unspecified; a
/// GPU still finishes what it has been given. `poll` must not call Sporkle, or throw an Error.
class SPORKLE_API InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> poll);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  friend void poll_for_interrupt();

  std::function<void()> poll_;
  InterruptScope* outer_;
  std::chrono::steady_clock::time_point next_poll_;
};

}  // namespace sporkle
