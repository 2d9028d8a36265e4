// Sporkle is only ever called, and its objects destroyed, without the GIL; and no Python code runs
// inside a call. So nobody who holds the GIL waits for one of Sporkle's locks.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string_view>
#include <utility>

#include "sporkle/interrupt.hpp"

namespace sporkle::python {

/// Releases the GIL, and holds the process's exit back, for as long as it exists.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

  /// Whether Ctrl-C has been pressed, or the process is ending. The signal stays pending.
  [[nodiscard]] bool should_stop();

 private:
  PyThreadState* thread_;
};

/// Call once, when the module is loaded.
void guard_exit_and_fork();

/// From any thread. It becomes a RuntimeWarning when a call next returns.
void queue_warning(std::string_view message);
void deliver_warnings();

/// Runs Python's handlers of pending signals, and throws what they raise.
void handle_signals();

struct Interrupted {};

enum class Restart : bool { never, safely };

/// Runs `action` without the GIL. Ctrl-C abandons it. If the handler does not raise, it begins
/// again, or else raises InterruptedError.
template <class Action>
auto work(const Action& action, Restart restart = Restart::safely) {
  const auto attempt = [&] {
    WithoutGil released;
    const InterruptScope scope([&] {
      if (released.should_stop()) throw Interrupted();  // NOLINT(*-exception-baseclass)
    });
    return action();
  };
  while (true) {
    try {
      if constexpr (std::is_void_v<decltype(action())>) {
        attempt();
        deliver_warnings();
        return;
      } else {
        auto result = attempt();
        deliver_warnings();
        return result;
      }
    } catch (const Interrupted&) {
      handle_signals();
      if (restart == Restart::safely) continue;
      PyErr_SetString(PyExc_InterruptedError, "a signal ended the kernel part of the way");
      throw nanobind::python_error();
    }
  }
}

/// One of Sporkle's handles, as Python holds it. Dropping the last may wait for a device.
template <class Handle>
class Held {
 public:
  Held(Handle handle) : handle_(std::move(handle)) {}
  Held(Held&& other) noexcept : handle_(std::exchange(other.handle_, std::nullopt)) {}
  Held& operator=(Held&&) = delete;
  ~Held() {
    if (!handle_) return;
    const WithoutGil released;
    handle_.reset();
  }

  // NOLINTBEGIN(bugprone-unchecked-optional-access): empty only once moved from.
  Handle& operator*() { return *handle_; }
  Handle* operator->() { return &*handle_; }
  // NOLINTEND(bugprone-unchecked-optional-access)

 private:
  std::optional<Handle> handle_;
};

}  // namespace sporkle::python
