#include "runtime/background.hpp"

#include <cstdlib>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "core/process.hpp"
#include "sporkle/interrupt.hpp"

namespace sporkle::detail {
namespace {

// Exit handlers are the process's, so these count for all devices.
std::atomic<bool> is_exiting = false;
std::atomic<int> tasks_running = 0;
std::atomic<Birthplace> process_with_threads{Birthplace()};

void finish_tasks() {
  if (!process_with_threads.load().is_here()) return;
  is_exiting = true;
  for (int count = tasks_running; count > 0; count = tasks_running) tasks_running.wait(count);
}

}  // namespace

Background::~Background() {
  std::unique_lock lock(mutex_);
  is_closing_ = true;
  lock.unlock();
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Background::post(const void* owner, std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) {
    // Handlers run in reverse, so one that is added now runs before those of this device's driver.
    process_with_threads = Birthplace();
    if (std::atexit(finish_tasks) != 0) return;
    try {
      thread_ = std::thread(&Background::serve, this);
    } catch (const std::system_error&) {
      return;  // No result depends on the task.
    }
  }
  tasks_.push_back({owner, std::move(task)});
  changed_.notify_all();
}

void Background::cancel(const void* owner) noexcept {
  std::unique_lock lock(mutex_);
  std::erase_if(tasks_, [&](const Task& task) { return task.owner == owner; });
  if (running_for_ == owner) is_cancelled_ = true;
  changed_.wait(lock, [&] { return running_for_ != owner; });
}

void Background::attempt(const Task& task) const noexcept {
  ++tasks_running;
  try {
    const InterruptScope scope([this] {
      if (is_cancelled_ || is_exiting) throw std::runtime_error("the task is cancelled");
    });
    if (!is_exiting) task.run();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a failure that matters recurs in a call.
  }
  --tasks_running;
  tasks_running.notify_all();
}

void Background::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return is_closing_ || !tasks_.empty(); });
    if (is_closing_) return;
    std::list<Task> next;
    next.splice(next.end(), tasks_, tasks_.begin());
    running_for_ = next.front().owner;
    is_cancelled_ = false;
    lock.unlock();
    attempt(next.front());
    next.clear();
    lock.lock();
    running_for_ = nullptr;
    changed_.notify_all();
  }
}

}  // namespace sporkle::detail
