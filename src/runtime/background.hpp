// A device's thread for work that no call waits for, such as compiling faster kernels.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "core/pinned.hpp"

namespace sporkle::detail {

/// Runs tasks in the order posted, on one thread that starts with the first. A task that throws is
/// dropped. When the process exits, it waits for the running task and begins no other, since the
/// drivers are about to be torn down. It is thread-safe.
class Background : Pinned {
 public:
  ~Background();

  /// The task must not be the last to hold its device open.
  void post(const void* owner, std::function<void()> task);

  /// Drops the owner's tasks. If one is running, this waits until it ends or polls for an
  /// interrupt.
  void cancel(const void* owner) noexcept;

 private:
  struct Task {
    const void* owner;
    std::function<void()> run;
  };

  void serve();
  void attempt(const Task& task) const noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Task> tasks_;
  const void* running_for_ = nullptr;
  std::atomic<bool> is_cancelled_ = false;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace sporkle::detail
