#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "core/pinned.hpp"

namespace sporkle::opengl {

/// A thread that makes calls on behalf of others, one at a time.
class Worker : Pinned {
 public:
  Worker() : thread_(&Worker::serve, this) {}
  ~Worker();

  /// Waits for `job`, and rethrows its exception. On the worker's own thread it is a plain call.
  template <class Job>
  void call(const Job& job) {
    hand_over(std::cref(job));
  }

 private:
  using Function = std::function<void()>;

  void hand_over(const Function& job);
  void serve();

  std::mutex turn_;
  const Function* job_ = nullptr;  // Null while `busy_` tells the thread to end.
  std::exception_ptr error_;
  std::atomic<int> busy_ = 0;
  std::thread thread_;
};

}  // namespace sporkle::opengl
