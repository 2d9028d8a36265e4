#include "core/interrupt.hpp"

#include <utility>

#include "sporkle/interrupt.hpp"

namespace sporkle {
namespace {

thread_local InterruptScope* innermost = nullptr;

}  // namespace

InterruptScope::InterruptScope(std::function<void()> poll)
    : poll_(std::move(poll)),
      outer_(std::exchange(innermost, this)),
      next_poll_(std::chrono::steady_clock::now() + kInterruptPeriod) {}

InterruptScope::~InterruptScope() {
  innermost = outer_;
}

void poll_for_interrupt() {
  if (innermost == nullptr || !innermost->poll_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < innermost->next_poll_) return;
  innermost->next_poll_ = now + kInterruptPeriod;
  innermost->poll_();
}

}  // namespace sporkle
