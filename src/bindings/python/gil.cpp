#include "bindings/python/gil.hpp"

#include <atomic>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "os/process.hpp"

namespace sporkle::python {
namespace {

std::atomic<int> calls_under_way = 0;
std::atomic<bool> is_exiting = false;

struct Warnings {
  std::mutex mutex;
  std::vector<std::string> messages;
  std::atomic<bool> any = false;
};

// Never destroyed, since threads may outlive the statics.
Warnings* warnings = nullptr;

// Python ends a daemon thread that asks for the GIL too late by unwinding it, which would abort.
void take_gil(PyThreadState* thread) noexcept {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

// Drivers and libraries are about to be torn down under any daemon thread that is still in a call.
void finish_calls() {
  is_exiting = true;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (calls_under_way > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void begin_afresh() {
  calls_under_way = 0;
  warnings = new Warnings;
}

}  // namespace

WithoutGil::WithoutGil() {
  ++calls_under_way;
  thread_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  --calls_under_way;
  take_gil(thread_);
}

bool WithoutGil::should_stop() {
  if (!os::is_main_thread()) return is_exiting;  // Only the main thread handles signals.
  take_gil(thread_);
  const bool was_pressed = PyOS_InterruptOccurred() != 0;
  if (was_pressed) PyErr_SetInterrupt();
  thread_ = PyEval_SaveThread();
  return was_pressed;
}

void guard_exit_and_fork() {
  begin_afresh();
  Py_AtExit(finish_calls);
  os::after_fork_in_child(begin_afresh);
}

void queue_warning(std::string_view message) {
  const std::scoped_lock lock(warnings->mutex);
  warnings->messages.emplace_back(message);
  warnings->any = true;
}

void deliver_warnings() {
  if (!warnings->any) return;
  std::unique_lock lock(warnings->mutex);
  const std::vector<std::string> messages = std::exchange(warnings->messages, {});
  warnings->any = false;
  lock.unlock();
  constexpr int kUsersFrame = 2;
  for (const std::string& message : messages) {
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, kUsersFrame, "sporkle: %s", message.c_str()) != 0)
      throw nanobind::python_error();
  }
}

void handle_signals() {
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

}  // namespace sporkle::python
