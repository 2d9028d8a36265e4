#pragma once

#include <chrono>

namespace sporkle {

/// How long a wait may sleep between calls of the next.
constexpr std::chrono::milliseconds kInterruptPeriod(50);

/// Lets this thread's InterruptScope throw, if it has one and its time has come.
void poll_for_interrupt();

}  // namespace sporkle
